//! Which installed distribution a file belongs to, from what installers leave beside it.
//!
//! ```text
//! site-packages/                  a *site*: a folder on `sys.path`
//!     yaml/loader.py              `yaml` is this file's *top*
//!     PyYAML-6.0.dist-info/       a *distribution*, which *claims* the files in its RECORD
//! ```
//!
//! A file that no distribution claims is the user's. That answer is always safe, since a snapshot reads the user's
//! code. If it is unclear which distribution installed a file, its release has a *doubt*, and the file is opaque.

#[cfg(feature = "python")]
pub mod cpython;
mod distribution;
mod record;
mod release;
mod requirements;
mod sites;

pub use release::Release;
pub use sites::{Installation, Required, Sites};
