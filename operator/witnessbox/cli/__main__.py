from witnessbox.cli.main import main

main()
