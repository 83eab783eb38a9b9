//! The livescope command.
