from clipbias_flows.cli import main

main()
