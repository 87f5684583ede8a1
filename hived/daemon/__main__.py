"""`python -m hived.daemon`, which is how a command starts the daemon."""

import os
import sys

if "--detach" in sys.argv:
    # A new process, which whoever started this one need not reap. Not a fork: on macOS, a child that has not
    # called exec can crash in system libraries, as when it looks up proxies.
    words = ["--detached" if word == "--detach" else word for word in sys.argv[1:]]
    os.posix_spawn(sys.executable, [sys.executable, "-P", "-m", "hived.daemon", *words], os.environ)
else:
    from hived.daemon.main import main

    main()
