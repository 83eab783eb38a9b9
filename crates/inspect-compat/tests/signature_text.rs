//! The printed signature of live callables.
#![cfg(feature = "python")]

use std::ffi::CStr;

use livescope_inspect_compat::cpython::signature;
use pyo3::prelude::*;

const SAMPLES: &CStr = cr"
import functools, inspect, types

SPEC = inspect.FullArgSpec(['self', 'z'], None, None, (9,), ['k'], None, {'z': int})

def declare(target, spec=None):
    def wrapper(*args, **kwargs): ...
    wrapper._tf_decorator = types.SimpleNamespace(decorated_target=target, decorator_argspec=spec)
    return wrapper

def plain(a, /, b=2, *, c: int) -> str: ...

class Net:
    def __init__(self, depth): ...
    def step(self, x): ...
    same, changed = declare(step), declare(step, SPEC)

net = Net(1)
";

#[test]
fn it_prints_as_inspect_does_and_sees_declarations() -> PyResult<()> {
    Python::initialize();
    Python::attach(|py| {
        let samples = PyModule::from_code(py, SAMPLES, c"samples.py", c"samples")?.dict();
        for (callable, expected) in [
            (c"declare(declare(plain))", "(a, /, b=2, *, c: int) -> str"),
            (c"functools.wraps(plain)(lambda: 0)", "(a, /, b=2, *, c: int) -> str"),
            (c"functools.partial(plain, 1)", "(b=2, *, c: int) -> str"),
            (c"Net", "(depth)"),
            (c"Net.changed", "(self, z: int = 9, *, k)"),
            (c"net.changed", "(z: int = 9, *, k)"),
            (c"net.same", "(x)"),
            (c"declare(net.step)", "(x)"),
            (c"declare(net.same)", "(x)"),
            (c"declare(net.changed)", "(z: int = 9, *, k)"),
        ] {
            assert_eq!(
                signature(&py.eval(callable, Some(&samples), None)?)?.to_string(),
                expected,
                "{callable:?}"
            );
        }
        Ok(())
    })
}
