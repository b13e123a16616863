from nodefacts.main import main

main()
