//! Where each read's variable comes from, with no interpreter.

use livescope_activity::{Activity, Origin, Step, Usage};
use livescope_syntax::parse_module;

/// Each variable read in `def f(p): <body>`, with a word for its origin and `!` if it may be reassigned.
fn origins(body: &str) -> String {
    let tree = parse_module(&format!("def f(p):\n    {}\n", body.replace('\n', "\n    "))).unwrap();
    let reads = Activity::of(&tree).into_reads(&tree);
    let described = reads.iter().filter_map(|(id, read)| {
        let Step::Variable(variable) = read.step else { return None };
        let origin = match reads[variable].origin {
            Origin::Alias(source) => format!("={}", reads.qual_name(source)),
            Origin::Instance(class) => format!("={}()", reads.qual_name(class)),
            Origin::Import(index) => format!("import {}", reads.imports()[index].module),
            other => format!("{other:?}"),
        };
        Some(format!("{}:{origin}{}", reads.qual_name(id), if read.reassigned { "!" } else { "" }))
    });
    described.collect::<Vec<_>>().join(" ")
}

#[test]
fn scopes() {
    assert_eq!(origins("[p for p in p]"), "p:Local p:Parameter");
    assert_eq!(origins("[y := 1 for _ in g]; y"), "g:Outer y:Local");
    assert_eq!(origins("lambda q=q: q"), "q:Outer q:InnerParameter");
    assert_eq!(origins("class K:\n  p = 1\n  def m(): p"), "p:Parameter");
    assert_eq!(origins("def g():\n  global p\n  lambda: p"), "p:Global");
    assert_eq!(origins("def g[T](x: T): T"), "T:Local T:Local");
    assert_eq!(origins("(x): int\nx"), "int:Outer x:Outer");
    assert_eq!(origins("match p:\n  case [*rest]: rest"), "p:Parameter rest:Local");
}

#[test]
fn single_bindings() {
    assert_eq!(origins("x = a.b; x"), "a:Outer x:=a.b");
    assert_eq!(origins("x = a.B(); x"), "a:Outer x:=a.B()");
    assert_eq!(origins("import a.b; a"), "a:import a.b");
    assert_eq!(origins("x = x.next"), "x:Local");
    assert_eq!(origins("p = a; p"), "a:Outer p:Parameter!");
}

#[test]
fn each_outermost_function_starts_afresh() {
    let tree = parse_module("X = 1\ndef f():\n  global X\n  X = 2\ndef g(): X\nX\n").unwrap();
    let reads = Activity::of(&tree).into_reads(&tree);
    assert_eq!(reads.iter().map(|(_, read)| read.reassigned).collect::<Vec<_>>(), [false, true]);
}

#[test]
fn usages() {
    let tree = parse_module("def f():\n  x = a.b\n  c(d)\n  e.f = 1\n  y = y = g\n").unwrap();
    let reads = Activity::of(&tree).into_reads(&tree);
    let expected =
        [Usage::Base, Usage::Aliased, Usage::Called, Usage::Escapes, Usage::StoredInto, Usage::Escapes];
    assert_eq!(reads.iter().map(|(_, read)| read.usage).collect::<Vec<_>>(), expected);
}

#[test]
fn long_chains_fit_a_small_stack() {
    let aliases: String = (0..20_000).map(|n| format!("a{n} = a{}\n", n + 1)).collect();
    let branches = "if p: pass\n".to_owned() + &"elif p: pass\n".repeat(2000);
    let analyse = move || [aliases, branches].map(|body| origins(&body).split(' ').count());
    let counts = std::thread::Builder::new().stack_size(256 << 10).spawn(analyse).unwrap().join().unwrap();
    assert_eq!(counts, [20_000, 2001]);
}
