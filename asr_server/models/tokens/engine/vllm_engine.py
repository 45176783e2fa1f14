"""vLLM, in this process, stepped by the worker's loop."""

from collections.abc import Set
from contextlib import nullcontext
from typing import Any

import torch
from vllm.engine.arg_utils import EngineArgs
from vllm.inputs.engine import embeds_input
from vllm.sampling_params import RepetitionDetectionParams, RequestOutputKind, SamplingParams
from vllm.v1.engine.llm_engine import LLMEngine

from asr_server import sampling as policy
from asr_server.errors import ModelLoadError
from asr_server.models.tokens.engine import vllm_cpu, vllm_cuda
from asr_server.models.tokens.engine.base import Engine, Placement, merge_rows
from asr_server.models.tokens.prompts import DecoderSpec, Generation, Prompt
from asr_server.sampling import Sampling
from asr_server.system import memory

_LOOPS = RepetitionDetectionParams(
    min_pattern_size=policy.LOOP_SHORTEST,
    max_pattern_size=policy.LOOP_LONGEST,
    min_count=policy.LOOP_COUNT,
)


class VllmEngine(Engine):
    def __init__(
        self,
        spec: DecoderSpec,
        placement: Placement,
        slots: int,
        block_size: int,
        blocks: int,
        block_bytes: int,
    ) -> None:
        super().__init__(spec, placement, slots)
        self._plugin = plugin = spec.cross_attention.vllm_plugin() if spec.cross_attention else None
        # vLLM keeps buffers for as many rows. On a CPU, such long windows arrive one at a time.
        new_per_step = min(slots, 4 if plugin and placement.device.type == "cpu" else 32)
        options: dict[str, Any] = {
            "model": str(spec.folder),
            "dtype": placement.dtype_name,
            "skip_tokenizer_init": True,  # families own the text
            "generation_config": "vllm",  # no sampling default from the checkpoint
            "max_model_len": spec.context,
            "max_num_seqs": slots,
            # Also the budget for audio rows. At its default, one full window gets in a step.
            "max_num_batched_tokens": new_per_step * max(spec.context, spec.max_rows),
            "block_size": block_size,
            "kv_cache_memory_bytes": blocks * block_bytes,
            "enable_prefix_caching": False,  # its keys ignore which positions are audio
            "enforce_eager": placement.device.type == "cpu",  # compiling needs a C++ compiler
            "disable_log_stats": True,
            "use_tqdm_on_load": False,
        }
        if placement.device.type == "cuda":
            # Only checked against what is free: the cache's size is given above.
            free, total = torch.cuda.mem_get_info()
            options["gpu_memory_utilization"] = 0.5 * free / total
            options |= vllm_cuda.engine_options(torch.cuda.get_device_capability(), placement.dtype)
        else:
            torch.compiler.set_stance("force_eager")  # its sampler is compiled even when eager
        if plugin:
            options |= plugin.engine_options(spec)
        else:
            options["enable_prompt_embeds"] = True
            vllm_cuda.keep_embeddings_on_device()
        cache = vllm_cpu.untouched_cache() if placement.device.type == "cpu" else nullcontext()
        with vllm_cpu.small_weights(spec.int8_layers), cache:
            self._engine = LLMEngine.from_engine_args(EngineArgs(**options))
        check_no_preemption(self._engine.vllm_config.cache_config, block_size, blocks)
        if plugin:
            self._engine.apply_model(plugin.after_loading)

    def release_memory(self) -> None:
        """Discard the cache's pages on a CPU.

        vLLM reuses the blocks that were freed last, so a CPU's cache grows only as it must.
        """
        if self.placement.device.type != "cpu" or self._engine.has_unfinished_requests():
            return
        layers = self._engine.vllm_config.compilation_config.static_forward_context.values()
        caches = (layer.kv_cache.untyped_storage() for layer in layers)
        for address, size in {(cache.data_ptr(), cache.nbytes()) for cache in caches}:
            memory.discard(address, size)

    def _add(self, key: str, prompt: Prompt, sampling: Sampling) -> None:
        if self._plugin:
            request: Any = self._plugin.engine_input(key, prompt)
        else:
            unused = prompt.rows.new_zeros(len(prompt.tokens), self.spec.width)
            request = embeds_input(
                merge_rows(prompt, unused),
                prompt_token_ids=list(prompt.tokens),
                is_token_ids=[not audio for audio in prompt.is_audio or ()],
            )
        parameters = SamplingParams(
            temperature=sampling.temperature,
            top_p=sampling.top_p,
            top_k=sampling.top_k,
            seed=sampling.seed,
            repetition_penalty=sampling.repetition_penalty,
            presence_penalty=sampling.presence_penalty,
            frequency_penalty=sampling.frequency_penalty,
            max_tokens=sampling.max_tokens,
            repetition_detection=_LOOPS if sampling.stop_loops else None,
            stop_token_ids=list(self.spec.stop_tokens),
            ignore_eos=True,  # only the family's stop tokens count
            logprobs=0,
            detokenize=False,
            output_kind=RequestOutputKind.FINAL_ONLY,
        )
        self._engine.add_request(key, request, parameters)

    def _abort(self, key: str) -> None:
        # A bare string, or the id that add_request returns, is ignored in silence.
        self._engine.abort_request([key])

    def step(self, resting: Set[str] = frozenset()) -> dict[str, Generation]:
        ended = {}
        with vllm_cpu.passing_over(self._engine, resting) if resting else nullcontext():
            outputs: list[Any] = self._engine.step()
        for output in outputs:
            answer = output.outputs[0]
            tokens = list(answer.token_ids)
            logprobs = [
                at[token].logprob for token, at in zip(tokens, answer.logprobs, strict=True)
            ]
            ended[output.request_id] = self._generation(tokens, logprobs, answer.finish_reason)
        return ended


def check_no_preemption(cache: Any, block_size: int, blocks: int) -> None:
    """Refuse a cache that a full batch could exhaust.

    When its cache runs out vLLM preempts, and resumes prompts on other callers' audio.
    """
    if cache.block_size != block_size or cache.num_gpu_blocks < blocks:
        raise ModelLoadError(
            f"vLLM made a cache of {cache.num_gpu_blocks} blocks of {cache.block_size}, and a full "
            f"batch needs {blocks} of {block_size}. Unset any VLLM_* variables, or use "
            "--engine transformers."
        )
