from landmarkflow.cli import main

raise SystemExit(main())
