# nothing yet
---
