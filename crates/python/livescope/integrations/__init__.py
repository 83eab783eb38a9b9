"""livescope's keys for other tools' caches. Each module needs its host, and none is imported from here."""
