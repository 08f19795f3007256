from promptshear.cli.app import main

main()
