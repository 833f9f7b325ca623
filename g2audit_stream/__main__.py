from g2audit_stream.cli import main

main()
