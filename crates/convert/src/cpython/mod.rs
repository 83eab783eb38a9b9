//! Converted functions, and the runtime that their hooks call.
//!
//! To *stage* a statement is to give it to the back end, as functions over a tuple of state.

mod backend;
mod branches;
mod builtins;
mod callee;
mod compiled;
mod condition;
mod frame;
mod hooks;
mod items;
mod jumps;
mod loops;
mod operands;
mod site;
mod stage;
mod staged_loop;
mod state;
mod watch;

use livescope_runtime::{Callback, function, intern, method_class, method_parts};
use livescope_snapshot::cpython::register_hasher;
use livescope_syntax::Tree;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyFunction;

pub use self::backend::{Backend, unset};
use self::compiled::Compiled;
use self::hooks::Runtime;
pub use self::site::Site;

type Object<'py> = Bound<'py, PyAny>;

/// `callable` with its control flow converted for `backend`.
///
/// A function or method is converted even if it is a library's, and it is an error if it has no source. Any other
/// callable is treated as converted code treats its callees.
pub fn convert<'py>(callable: &Object<'py>, backend: &Bound<'py, Backend>) -> PyResult<Object<'py>> {
    let py = callable.py();
    if let Some((function, receiver)) = method_parts(callable)? {
        return method_class(py).call1((convert(&function, backend)?, receiver));
    }
    let Ok(original) = callable.cast::<PyFunction>() else {
        if !callable.is_callable() {
            return Err(PyTypeError::new_err(format!(
                "cannot convert '{}': it is not callable",
                callable.get_type().name()?
            )));
        }
        return callee::Caller { backend, condition: None }.convert_object(callable);
    };
    let converted = match callee::runtime_of(original)? {
        Some((index, runtime)) => {
            let runtime = Runtime::new(runtime.get().compiled.clone(), backend, None)?;
            callee::with_runtime(original, index, &runtime)?
        }
        None => Compiled::of(original)?.instantiate(original, backend, None)?,
    };
    if let Some(attributes) = function::attributes(original) {
        converted.setattr(intern!(py, "__dict__"), attributes.copy()?)?;
    }
    Ok(converted.into_any())
}

/// The direct form of a function, followed by its pieces if `with_pieces` is set.
pub fn converted_trees(function: &Bound<'_, PyFunction>, with_pieces: bool) -> PyResult<Vec<Tree>> {
    let compiled = Compiled::of(function)?;
    let pieces =
        compiled.program.piece_nodes().filter(|_| with_pieces).map(|node| compiled.program.piece(node).tree);
    Ok([compiled.program.direct()].into_iter().chain(pieces).collect())
}

/// Call this once before converting. It creates the runtime's classes, which PyO3 would otherwise do on first use
/// under a lock that a fork could leave held, and tells snapshots that a runtime stands for its back end.
pub fn prepare(py: Python<'_>) -> PyResult<()> {
    py.get_type::<Callback>();
    py.get_type::<builtins::Builtin>();
    py.get_type::<builtins::TracedRange>();
    py.get_type::<callee::Constructor>();
    py.get_type::<callee::Unconverted>();
    py.get_type::<frame::Frame>();
    py.get_type::<items::TracedItems>();
    py.get_type::<loops::Turns>();
    let backend_of = py.import("operator")?.call_method1("attrgetter", ("backend",))?;
    register_hasher(&py.get_type::<Runtime>(), &backend_of)
}
