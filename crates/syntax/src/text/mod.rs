//! Python source as text: lines, and where a definition ends.
