//! The values that the names in a Python function have right now, or the reason for having none.
//!
//! [`resolve`] works on any [`Environment`]. With the `python` feature, `cpython::resolve` does it all
//! for a live function.
//!
//! ```
//! use livescope_activity::{Activity, Read, Reads, Variable};
//! use livescope_live_values::{Environment, Found, Kind, Outcome, Reason, resolve};
//! use livescope_syntax::{Constant, Symbol};
//!
//! /// Every name exists, and its value is the path to it.
//! struct Paths<'a>(&'a Reads);
//!
//! impl Environment for Paths<'_> {
//!     type Value = String;
//!     type Error = std::convert::Infallible;
//!
//!     fn outer(&mut self, _: &Read, variable: &Variable) -> Result<Outcome<String>, Self::Error> {
//!         Ok(Outcome::new(Kind::Global, Ok(self.0.symbols()[variable.name].into())))
//!     }
//!     fn parameter(&mut self, _: &Read, _: &Variable) -> Result<Outcome<String>, Self::Error> {
//!         Ok(Outcome::new(Kind::Parameter, Err(Reason::Argument)))
//!     }
//!     fn attribute(&mut self, _: &Read, base: &String, name: Symbol) -> Result<Found<String>, Self::Error> {
//!         Ok(Ok(format!("{base}/{}", &self.0.symbols()[name])))
//!     }
//!     fn item(&mut self, _: &Read, base: &String, key: &String) -> Result<Found<String>, Self::Error> {
//!         Ok(Ok(format!("{base}/{key}")))
//!     }
//!     fn literal(&mut self, literal: &Constant) -> Result<String, Self::Error> {
//!         Ok(literal.to_string())
//!     }
//! }
//!
//! let tree = livescope_syntax::parse_module("def f(x):\n    p = os.path\n    return p.join(x)\n")?;
//! let reads = Activity::of(&tree).into_reads(&tree);
//! let Ok(outcomes) = resolve(&reads, &mut Paths(&reads));
//! let values: Vec<_> = outcomes.values().iter().map(|outcome| outcome.value.as_deref()).collect();
//! assert_eq!(values[3..], [Ok("os/path/join"), Err(&Reason::Argument)]);
//! # Ok::<(), livescope_syntax::Error>(())
//! ```

#[cfg(feature = "python")]
pub mod cpython;
mod environment;
mod outcome;
mod resolver;

pub use environment::Environment;
pub use outcome::{Found, Kind, Outcome, Reason};
pub use resolver::{Outcomes, resolve};
