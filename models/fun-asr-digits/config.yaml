model: FunASRNano
languages:
- en
audio_encoder: SenseVoiceEncoderSmall
audio_encoder_conf:
  output_size: 128
  attention_heads: 4
  linear_units: 256
  num_blocks: 2
  tp_blocks: 1
  kernel_size: 11
audio_adaptor: Transformer
audio_adaptor_conf:
  llm_dim: 128
  ffn_dim: 256
  n_layer: 2
  attention_heads: 4
  downsample_rate: 1
  use_low_frame_rate: true
llm_conf:
  init_param_path: Qwen3
ctc_decoder: Transformer
ctc_decoder_conf:
  llm_dim: 128
  ffn_dim: 128
  n_layer: 0
  attention_heads: 8
  downsample_rate: 1
ctc_vocab_size: 277
