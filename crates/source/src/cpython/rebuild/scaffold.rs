//! Compiles one definition inside scopes that imitate those around the original.

use ahash::AHashMap;
use livescope_anno::{Id, NodeId};
use livescope_runtime::code::Code;
use livescope_runtime::{catch_user_error, intern, without_warnings};
use livescope_syntax::cpython::to_ast;
use livescope_syntax::{Kind, Position, Tree};
use pyo3::exceptions::{PyRecursionError, PySyntaxError, PyValueError};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyCode, PyDict, PyString, PyTuple};

use super::failure::Failure;
use crate::cpython::compiled::{FILE_NAME, FUTURE_FLAGS, compile, with_compiler_stack};

/// `CO_METHOD`, from 3.14 on: the function was written directly in a class.
const METHOD_FLAG: i32 = 0x800_0000;

pub(super) struct Scaffold<'a> {
    tree: &'a Tree,
    private_class: Option<&'a str>,
    /// The names that the code may take from its closure.
    variables: &'a [String],
    future_flags: i32,
    /// CPython optimises `super().x` only in a module whose top level does not mention `super`.
    mentions_super: bool,
}

impl<'a> Scaffold<'a> {
    pub fn new(
        tree: &'a Tree,
        original: &Code<'_>,
        variables: &'a [String],
        private_class: Option<&'a str>,
    ) -> PyResult<Self> {
        let mentions_super = tree.symbols().find("super").is_some() && has_unoptimised_super(original)?;
        Ok(Self {
            tree,
            private_class,
            variables,
            future_flags: original.flags() & FUTURE_FLAGS,
            mentions_super,
        })
    }

    /// The code of the tree, under the names and the file of `original`.
    pub fn compile<'py>(&self, original: &Code<'py>) -> PyResult<Result<Code<'py>, Failure>> {
        let (py, original) = (original.object().py(), original.object().clone().into_any().unbind());
        let compiled = with_compiler_stack(py, self.tree.depth(), |py| {
            self.compile_on_this_stack(&Code::cast(original.into_bound(py))?)
        })?;
        compiled.map_or_else(|failure| Ok(Err(failure)), |code| Code::cast(code.into_bound(py)).map(Ok))
    }

    fn compile_on_this_stack(&self, original: &Code<'_>) -> PyResult<Result<Py<PyAny>, Failure>> {
        let py = original.object().py();
        let module = match self.try_compile(&self.module(&to_ast(py, self.tree, |_, _, _| Ok(()))?)?)? {
            Ok(module) => Code::cast(module)?,
            Err(error) => return self.locate(py, &error).map(Err),
        };
        let code = inner(&inner(&inner(&module)?)?)?;
        Ok(Ok(renamed(&code, original)?.unbind()))
    }

    /// The inner `Err` means that Python rejected the tree.
    fn try_compile<'py>(&self, module: &Bound<'py, PyAny>) -> PyResult<PyResult<Bound<'py, PyAny>>> {
        let py = module.py();
        match without_warnings(py, FILE_NAME, || compile(module, self.future_flags)) {
            Err(error) if error.is_instance_of::<PyRecursionError>(py) => Err(error),
            result => catch_user_error(py, result),
        }
    }

    /// Wraps `root` in the scaffold, and removes its decorators, defaults and annotations.
    fn module<'py>(&self, root: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        const TEXT: &str = "class _:\n def cells(variable):\n  global __class__\n  return variable\nsuper\n";
        let py = root.py();
        let module = py.import("ast")?.call_method1("parse", (TEXT,))?;
        if !self.mentions_super {
            module.getattr("body")?.del_item(1)?;
        }
        let class = module.getattr("body")?.get_item(0)?;
        let cells = class.getattr("body")?.get_item(0)?;
        let (body, arguments) = (cells.getattr("body")?, cells.getattr("args")?);
        // A class called `_` mangles nothing.
        class.setattr("name", self.private_class.unwrap_or("_"))?;
        cells.setattr("name", "<cells>")?;
        let model = arguments.getattr("args")?.get_item(0)?;
        let parameter = |name| with_position_of(&model, model.get_type().call1((name,))?);
        arguments.setattr("args", self.variables.iter().map(parameter).collect::<PyResult<Vec<_>>>()?)?;

        strip_signature(root)?;
        let (last, nothing) = (body.get_item(1)?, Vec::<i32>::new);
        if self.tree.kind(self.tree.root()) == Kind::Lambda {
            last.setattr("value", root)?;
        } else {
            // Under its own name, the function would shadow the global of that name.
            root.setattr("name", "<rebuilt>")?;
            root.setattr("returns", py.None())?;
            root.setattr("type_params", nothing())?;
            // Code starts on the line of the first decorator.
            if let Ok(first) = root.getattr("decorator_list")?.get_item(0) {
                root.setattr("decorator_list", [with_position_of(&first, last.getattr("value")?)?])?;
            }
            body.set_item(1, root)?;
        }
        // `global __class__` keeps a plain function from capturing the scaffold's class. A method must capture it.
        if self.variables.iter().any(|name| name == "__class__") {
            body.del_item(0)?;
        }
        Ok(module)
    }

    /// Finds the node that Python refused.
    fn locate(&self, py: Python<'_>, error: &PyErr) -> PyResult<Failure> {
        // Many nodes may share a position, so each gets a line of its own, after those of the scaffold.
        const FIRST_LINE: usize = 10;
        let mut numbered = self.tree.clone();
        for node in self.tree.nodes() {
            let position = Position { line: (FIRST_LINE + node.index()) as u32, column: 0 };
            numbered.set_span(node, position..position);
        }
        let mut objects = AHashMap::new();
        let root = to_ast(py, &numbered, |node, object, _| {
            objects.insert(node, object.clone());
            Ok(())
        })?;
        let module = self.module(&root)?;
        if error.is_instance_of::<PySyntaxError>(py) {
            let line = self.try_compile(&module)?.err().and_then(|it| it.value(py).getattr("lineno").ok());
            let index = line.and_then(|line| line.extract::<usize>().ok()?.checked_sub(FIRST_LINE));
            let node = self.tree.nodes().nth(index.unwrap_or(0)).unwrap_or(self.tree.root());
            return Ok(Failure { node, message: error.value(py).getattr("msg")?.to_string() });
        }
        // Python gives no line for a node of the wrong shape. This finds the innermost statement that has it.
        let message = error.value(py).to_string();
        let mut node = self.tree.root();
        'inward: loop {
            for statement in self.statements_in(node) {
                py.check_signals()?;
                module.setattr("body", [&objects[&statement]])?;
                if self.try_compile(&module)?.is_err_and(|it| it.value(py).to_string() == message) {
                    node = statement;
                    continue 'inward;
                }
            }
            return Ok(Failure { node, message });
        }
    }

    /// The statements directly under `node`, or under its `except` and `case` clauses.
    fn statements_in(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        let tree = self.tree;
        let is_clause = |node| matches!(tree.kind(node), Kind::ExceptHandler | Kind::MatchCase);
        tree.children(node)
            .flat_map(move |child| tree.children(child).filter(move |_| is_clause(child)).chain([child]))
            .filter(|&node| tree.kind(node).is_statement())
    }
}

/// Removes the defaults and the annotations of the parameters.
fn strip_signature(root: &Bound<'_, PyAny>) -> PyResult<()> {
    let (py, arguments) = (root.py(), root.getattr("args")?);
    let mut parameters = vec![arguments.getattr("vararg")?, arguments.getattr("kwarg")?];
    for field in ["posonlyargs", "args", "kwonlyargs"] {
        parameters.extend(arguments.getattr(field)?.extract::<Vec<Bound<'_, PyAny>>>()?);
    }
    parameters.iter().filter(|it| !it.is_none()).try_for_each(|it| it.setattr("annotation", py.None()))?;
    arguments.setattr("defaults", Vec::<i32>::new())?;
    arguments.setattr("kw_defaults", vec![None::<i32>; arguments.getattr("kwonlyargs")?.len()?])
}

fn with_position_of<'py>(model: &Bound<'py, PyAny>, node: Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    for name in ["lineno", "col_offset", "end_lineno", "end_col_offset"] {
        node.setattr(name, model.getattr(name)?)?;
    }
    Ok(node)
}

/// The one code object directly inside a part of the scaffold.
fn inner<'py>(code: &Code<'py>) -> PyResult<Code<'py>> {
    code.children().next().ok_or_else(|| PyValueError::new_err("the compiler made no code of the tree"))
}

/// `code` with the name, qualified name and file of `original`, with nested code renamed to match.
fn renamed<'py>(code: &Code<'py>, original: &Code<'py>) -> PyResult<Bound<'py, PyAny>> {
    let py = code.object().py();
    let (scaffold_name, real_name) = (code.qualified_name(), original.qualified_name());
    // The body of a class holds its qualified name as a constant.
    let requalified = |value: &Bound<'py, PyAny>| match value.cast_exact::<PyString>() {
        Ok(text) if text.to_string_lossy().starts_with(&*scaffold_name.to_string_lossy()) => {
            text.call_method1(intern!(py, "replace"), (scaffold_name, real_name, 1))
        }
        _ => Ok(value.clone()),
    };
    // Parents come first, so that in reverse each code's children are ready before it.
    let (mut all, mut next) = (vec![code.clone()], 0);
    while let Some(children) = all.get(next).map(|code| code.children().collect::<Vec<_>>()) {
        all.extend(children);
        next += 1;
    }
    let mut done: AHashMap<_, Bound<'py, PyAny>> = AHashMap::new();
    for nested in all.iter().rev() {
        let constants = nested.constants().iter().map(|it| match it.is_exact_instance_of::<PyCode>() {
            true => Ok(done[&it.as_ptr()].clone()),
            false => requalified(it),
        });
        let fields = PyDict::new(py);
        fields.set_item("co_consts", PyTuple::new(py, constants.collect::<PyResult<Vec<_>>>()?)?)?;
        fields.set_item("co_qualname", requalified(nested.qualified_name().as_any())?)?;
        fields.set_item("co_filename", original.file_name()?)?;
        if nested.object().is(code.object()) {
            // Keep the flag that `types.coroutine` sets on a generator.
            let awaitable =
                if code.flags() & ffi::CO_GENERATOR == 0 { 0 } else { ffi::CO_ITERABLE_COROUTINE };
            let inherited = ffi::CO_NESTED | METHOD_FLAG | awaitable;
            fields.set_item("co_flags", code.flags() & !inherited | original.flags() & inherited)?;
            fields.set_item("co_name", original.name())?;
        }
        done.insert(nested.object().as_ptr(), nested.object().call_method("replace", (), Some(&fields))?);
    }
    Ok(done[&code.object().as_ptr()].clone())
}

/// Whether the code uses `super`, and has no `LOAD_SUPER_ATTR` although this Python has that instruction.
fn has_unoptimised_super(code: &Code<'_>) -> PyResult<bool> {
    if !cfg!(Py_3_12) {
        return Ok(false);
    }
    let opcode: u8 =
        code.object().py().import("opcode")?.getattr("opmap")?.get_item("LOAD_SUPER_ATTR")?.extract()?;
    let (mut pending, mut uses_super) = (vec![code.clone()], false);
    while let Some(code) = pending.pop() {
        if code.bytecode()?.as_bytes().iter().step_by(2).any(|&it| it == opcode) {
            return Ok(false);
        }
        uses_super |= code.names().iter().any(|name| name.eq("super").unwrap_or(false));
        pending.extend(code.children());
    }
    Ok(uses_super)
}
