from asr_server.cli.main import main
from asr_server.models import registry
from tests.support.stand_in import FAMILY

registry.FAMILIES += (FAMILY,)
raise SystemExit(main())
