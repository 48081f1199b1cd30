"""Course content: a directory for each lesson, with its exercises, quiz and figures."""
