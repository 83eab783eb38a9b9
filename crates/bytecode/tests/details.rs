//! What live code does with its reads.
#![cfg(feature = "python")]

use livescope_activity::{ReadId, Reads};
use livescope_bytecode::cpython::{copy_code, instruction_set};
use livescope_bytecode::{Argument, Callee, Decoded, Details, Purpose};
use pyo3::prelude::*;
use pyo3::types::PyDict;

/// The reads of `def f(p): <body>`, inside a function that has the variable `cell`.
fn read(body: &str) -> (Reads, Details) {
    Python::initialize();
    let read = Python::attach(|py| -> PyResult<_> {
        let (space, text) = (PyDict::new(py), format!("def outer(cell):\n def f(p):\n  {body}\n return f"));
        py.import("builtins")?.call_method1("exec", (text, &space))?;
        let code = py.eval(c"outer(0).__code__", Some(&space), None)?;
        Ok(Decoded::new(&copy_code(&code)?.program, instruction_set(py)?).read(Purpose::Key))
    });
    let (reads, details) = read.unwrap();
    assert!(details.is_understood);
    (reads, details)
}

fn name(reads: &Reads, read: ReadId) -> String {
    reads.qual_name(read).to_string()
}

fn shown(reads: &Reads, argument: Argument) -> String {
    match argument {
        Argument::Literal(literal) => reads.names().literal(literal).to_string(),
        Argument::Read(read) => name(reads, read),
        _ => "?".into(),
    }
}

fn calls(body: &str) -> Vec<String> {
    let (reads, details) = read(body);
    let calls = details.calls.iter().map(|call| {
        let callee = match call.callee {
            Callee::Read(read) => name(&reads, read),
            Callee::Method(method) => format!("?.{}", &reads.symbols()[method]),
            _ => unreachable!(),
        };
        let keywords =
            call.keywords.iter().map(|&(key, it)| format!("{}={}", &reads.symbols()[key], shown(&reads, it)));
        let arguments = call.arguments.iter().map(|&it| shown(&reads, it)).chain(keywords);
        format!(
            "{callee}({})",
            arguments.chain(call.is_starred.then(|| "*".into())).collect::<Vec<_>>().join(", ")
        )
    });
    calls.collect()
}

#[test]
fn calls_have_their_literal_and_named_arguments() {
    assert_eq!(calls("os.getenv('A', default=cfg.d)"), ["os.getenv('A', default=cfg.d)"]);
    assert_eq!(calls("getattr(p, K, None); T.get(-1, 7)"), ["getattr(p, K, None)", "T.get(-1, 7)"]);
    assert_eq!(calls("load(p + 1).query('a > @LEAST')"), ["load(?)", "?.query('a > @LEAST')"]);
    assert_eq!(calls("T[p + 1].eval(''); g(*p)"), ["?.eval('')", "g(*)"]);
    assert_eq!(calls("return lambda: cell.get(True)"), ["cell.get(True)"]);
}

#[test]
fn a_read_that_is_also_used_elsewhere_is_no_argument() {
    assert_eq!(calls("getattr(p := X, 'a')"), ["getattr(?, 'a')"]);
    assert!(calls("return T.get('a' if p else p + 1)").iter().all(|call| call == "T.get(?)"));
}

#[test]
fn memberships_need_a_container_that_is_used_for_nothing_else() {
    let (reads, details) =
        read("return 'a' in T, K not in cfg.t, p + 1 in U, K in g(), K in (p := V), K in W in X");
    let found = details
        .memberships
        .iter()
        .map(|it| format!("{} in {}", shown(&reads, it.key), name(&reads, it.container)));
    assert_eq!(found.collect::<Vec<_>>(), ["'a' in T", "K in cfg.t", "? in U", "? in X"]);
}

#[test]
fn attributes_of_computed_values_are_listed_once() {
    let (reads, details) = read("g().a.b; cfg.known; T[g()].c = g().a\n  match p:\n   case K(d=1): pass");
    let names: Vec<_> = details.attributes.iter().map(|&name| &reads.symbols()[name]).collect();
    assert_eq!(names, ["a", "b", "c", "d"]);
}

#[test]
fn changes_in_place_and_new_bindings_are_listed() {
    let (reads, details) =
        read("global L, G; nonlocal cell\n  a.n += 1; del b[0]; L += c; del G; cell = p = 1");
    let stored: Vec<_> = details.stored.iter().map(|&read| name(&reads, read)).collect();
    assert_eq!(stored, ["a.n", "a", "b", "L"]);
    let rebound: Vec<_> = details.rebound.iter().map(|it| (&reads.symbols()[it.name], it.is_free)).collect();
    assert_eq!(rebound, [("L", false), ("G", false), ("cell", true)]);
    let names: Vec<_> = reads.iter().map(|(id, _)| name(&reads, id)).collect();
    assert_eq!(names, ["a", "a.n", "b", "b[0]", "L", "c", "G"]);
}
