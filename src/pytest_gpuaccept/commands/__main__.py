import sys

from pytest_gpuaccept.commands.main import main

sys.exit(main())
