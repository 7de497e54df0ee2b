from boxdecode.cli import main

raise SystemExit(main())
