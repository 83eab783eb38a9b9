//! The dotted chains and imports of a live code object.
#![cfg(feature = "python")]

use livescope_inspect_compat::cpython::read_bytecode;
use pyo3::prelude::*;

const SAMPLE: &std::ffi::CStr = cr"
def outer(cell):
    def f(p):
        from ..a import b, c
        import d.e
        local = cfg.inner = p.x
        return lambda: np.linalg.norm(cell.t[0], cfg.inner.n, local.y)
    return f
code = outer(0).__code__
";

#[test]
fn chains_and_imports_are_in_source_order() -> PyResult<()> {
    Python::initialize();
    let found = Python::attach(|py| {
        read_bytecode(&PyModule::from_code(py, SAMPLE, c"<sample>", c"sample")?.getattr("code")?)
    })?;
    let chains = found.chains.iter().map(|chain| {
        let kind = if chain.is_parameter {
            "parameter"
        } else if chain.is_closure {
            "closure"
        } else {
            "global"
        };
        let name = [std::slice::from_ref(&chain.root), &chain.attributes].concat().join(".");
        (name, kind, chain.is_called, chain.reassigned_from, (chain.line, chain.column))
    });
    assert_eq!(
        chains.collect::<Vec<_>>(),
        [
            ("cfg".into(), "global", false, None, (6, 16)),
            ("p.x".into(), "parameter", false, None, (6, 28)),
            ("np.linalg.norm".into(), "global", true, None, (7, 23)),
            ("cell.t".into(), "closure", false, None, (7, 38)),
            ("cfg.inner.n".into(), "global", false, Some(1), (7, 49)),
        ]
    );
    let imports = found.imports.iter().map(|it| (it.module.as_str(), it.level, it.members.join(" ")));
    assert_eq!(imports.collect::<Vec<_>>(), [("a", 2, "b c".into()), ("d.e", 0, String::new())]);
    Ok(())
}
