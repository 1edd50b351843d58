from sweeprun.cli.main import main

main()
