import sys

from pytest_gpuaccept.cli.main import main

sys.exit(main())
