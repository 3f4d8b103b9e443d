from kubetune.cli.application import main

main()
