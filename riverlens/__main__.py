from riverlens.cli.main import main

main()
