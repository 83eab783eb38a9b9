//! Records what one run meets outside the program, and checks later whether a new run would meet the same.
//!
//! Hooks append *events* to one log for the whole process. A [`Run`] is a stretch of that log, and finishing it
//! sums the events up as a [`Trace`]. On Linux with glibc the hooks sit on libc's functions, so they see
//! readers in any language. The `python` feature adds what only the interpreter can tell.
//!
//! ```
//! use livescope_observe::{Kinds, Progress, Run};
//!
//! let folder = tempfile::tempdir()?;
//! let data = folder.path().join("data.csv");
//! std::fs::write(&data, "1,2")?;
//!
//! let run = Run::start();
//! std::fs::read(&data)?;
//! let trace = run.finish(Kinds::NONE, &mut Progress::default());
//! assert!(trace.changes(Kinds::NONE, &mut Progress::default()).is_empty());
//!
//! std::fs::write(&data, "1,3")?;
//! # if livescope_observe::sees_native_code() {
//! assert!(trace.changes(Kinds::NONE, &mut Progress::default())[0].ends_with("data.csv: content changed"));
//! # }
//! # Ok::<(), std::io::Error>(())
//! ```

// Some events come only from the interpreter, and others only from the native hooks.
#![cfg_attr(not(all(feature = "python", target_os = "linux")), allow(dead_code))]

mod content;
#[cfg(feature = "python")]
pub mod cpython;
mod date;
mod event;
mod file_history;
mod ignored;
mod kind;
mod log;
mod native;
mod progress;
mod run;
mod status;
mod thread;
mod trace;

pub use content::{Content, Digest};
pub use kind::{Kind, Kinds};
pub use native::sees_native_code;
pub use progress::Progress;
pub use run::{MAX_FILES, Run, is_observing, record_read, record_untracked};
pub use thread::unobserved;
pub use trace::{Trace, Untracked};

/// Nothing inside a folder of this name is ever recorded, so a cache can keep its entries there.
pub const STORE_FOLDER: &str = "livescope-store-2";
