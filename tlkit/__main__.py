from tlkit.cli.main import main

main()
