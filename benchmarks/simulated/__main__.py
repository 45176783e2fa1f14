from asr_server.cli.main import main
from asr_server.models import registry

registry.FAMILIES += ("benchmarks.simulated.card",)
raise SystemExit(main())
