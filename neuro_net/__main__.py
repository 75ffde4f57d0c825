from neuro_net.cli import main

main()
