from kosumi.cli import main

main()
