from hived.daemon.main import main

main()
