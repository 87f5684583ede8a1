from hived.cli import main

main()
