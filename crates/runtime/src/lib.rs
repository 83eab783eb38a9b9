//! Safe access to CPython's internals, shared by the livescope crates.
//!
//! It knows nothing of syntax, scopes or digests. Its interface is internal to livescope and may change in any
//! release. Without the `python` feature it is empty.

#![cfg(feature = "python")]
#![allow(unsafe_code, reason = "this crate holds it, so that the others need none")]

pub mod buffer;
pub mod class;
pub mod code;
pub mod compare;
pub mod descriptor;
pub mod dict;
pub mod field;
pub mod function;
pub mod intercept;
pub mod memory;
pub mod module;
pub mod object;
pub mod version;
pub mod watch;

mod address;
mod arg_name;
mod callback;
mod deep_stack;
mod entry;
mod exceptions;
mod exit;
mod exports;
mod flight;
mod interpreter;
mod lock;
mod method;
mod native_only;
mod once;
mod user_errors;
mod warnings;

pub use address::Address;
pub use arg_name::ArgName;
pub use callback::{Callback, with_callback};
pub use deep_stack::with_deep_stack;
pub use entry::enter;
pub use exceptions::Exception;
pub use exit::park_at_exit;
pub use flight::{Lead, Turn, take_turn};
pub use interpreter::{inspectable, require_main_interpreter};
pub use lock::Lock;
pub use method::{bind_like_function, is_method, method_class, method_parts};
pub use native_only::without_python_calls;
pub use once::Once;
pub use user_errors::{catch_user_error, is_user_error, unless_raised, without_losing_interrupt};
pub use warnings::{warn_user, without_warnings};
