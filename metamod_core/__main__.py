from metamod_core.cli import main

main()
