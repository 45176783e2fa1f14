import sys

from asr_server.cli.main import main
from tests.support.stand_in import register

register()
if sys.argv[1] == "serve":  # with shorter waits
    from asr_server.jobs import replicas, webhooks
    from asr_server.pool import client

    client.BACK_OFF_SECONDS = (0.1, 0.1, 0.1)
    replicas.SILENT_SECONDS = 6
    webhooks.BACK_OFF_SECONDS = (0.1, *webhooks.BACK_OFF_SECONDS)
raise SystemExit(main())
