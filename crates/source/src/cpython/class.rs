//! Finding the text of a class. The code of its body no longer exists, so its methods and members identify it.

use ahash::AHashMap;
use livescope_runtime::{Exception, class, dict, function, intern, module};
use livescope_syntax::cpython::parse_definition;
use livescope_syntax::text::{Block, Definition, SourceText};
use livescope_syntax::{Constant, Kind};
use pyo3::exceptions::PySyntaxError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFunction, PyModule, PyString, PyType};

use super::candidate::Candidate;
use super::definition::{find_definition, normalised};
use super::literals::contradicts;
use super::origin::Origin;
use super::search::search;

/// Gives the function in a member of a class or module, under any decorators.
pub type FunctionIn = for<'py> fn(&Bound<'py, PyAny>) -> PyResult<Option<Bound<'py, PyFunction>>>;

/// The `class` statement that created this class object. The errors are those of
/// [`function_source`](super::function_source).
pub fn class_source(class: &Bound<'_, PyType>, function_in: FunctionIn) -> PyResult<Definition> {
    let live = LiveClass::of(class, function_in)?;
    let subject = || format!("class '{}'", live.qualified_name);
    let Some(origin) = live.origin()? else {
        let message = format!("no source for {}: it has no methods, and its module has no file", subject());
        return Err(Exception::SourceUnavailable.new_err(class.py(), message));
    };
    search(&origin, subject, |candidate| live.find_statement(candidate))
}

/// The facts about a live class that identify its `class` statement.
pub(super) struct LiveClass<'py> {
    qualified_name: String,
    members: Bound<'py, PyDict>,
    /// The functions that were written in its body.
    pub methods: Vec<Bound<'py, PyFunction>>,
}

impl<'py> LiveClass<'py> {
    pub fn of(class: &Bound<'py, PyType>, function_in: FunctionIn) -> PyResult<Self> {
        let members = class::own_members(class).map_or(Ok(PyDict::new(class.py())), |own| own.copy())?;
        let mut qualified_name = class::qualname(class);
        let mut owned = Vec::new();
        for (key, member) in dict::entries(&members) {
            let Some(function) = function_in(&member)? else { continue };
            let name = function::code(&function)?.qualified_name().to_string_lossy().into_owned();
            // Skip generated functions: the compiler adds `__annotate__`, and tools such as `dataclasses` compile
            // methods from strings.
            let (Some((owner, name)), Ok(key)) = (name.rsplit_once('.'), key.cast_exact::<PyString>()) else {
                continue;
            };
            if name != "__annotate__" && key.to_string_lossy().ends_with(name) {
                owned.push((owner.to_owned(), function));
            }
        }
        // A decorator or the module may have changed `__qualname__`, but seldom `__name__` too.
        let name = class::name(class);
        if !owned.iter().any(|(owner, _)| *owner == qualified_name)
            && let Some((owner, _)) = owned.iter().find(|(owner, _)| owner.rsplit('.').next() == Some(&name))
        {
            qualified_name.clone_from(owner);
        }
        let methods =
            owned.into_iter().filter(|(owner, _)| *owner == qualified_name).map(|(_, it)| it).collect();
        Ok(Self { qualified_name, members, methods })
    }

    fn origin(&self) -> PyResult<Option<Origin<'py>>> {
        let py = self.members.py();
        if let Some(method) = self.methods.first() {
            return Origin::of_function(method, &function::code(method)?).map(Some);
        }
        let name = self.members.get_item(intern!(py, "__module__"))?;
        let name = name.filter(|name| name.is_exact_instance_of::<PyString>());
        let module = name.and_then(|name| module::loaded(py, name)?.cast_into::<PyModule>().ok());
        Ok(module.and_then(|module| Origin::of_module(&module)))
    }

    fn find_statement(&self, candidate: &Candidate<'_, 'py>) -> PyResult<Option<Definition>> {
        let (py, text) = (self.members.py(), &candidate.document.text);
        let mut method_starts = Vec::new();
        for method in &self.methods {
            let code = function::code(method)?;
            if find_definition(&code, Some(method), candidate)?.is_none() {
                return Ok(None);
            }
            method_starts.extend(text.line_start(code.first_line()));
        }
        let mut blocks = self.statements_around(text, &method_starts)?;
        if blocks.len() > 1 || candidate.may_be_edited() {
            let mut possible = Vec::new();
            for block in blocks {
                if self.may_come_from(&text.cut_block(&block))? {
                    possible.push(block);
                }
            }
            blocks = possible;
        }
        match blocks.as_slice() {
            [] => Ok(None),
            [block] => Ok(Some(text.cut_block(block))),
            [first, second, ..] => {
                let [first, second] = [first, second].map(|block| text.position(block.range().start).0);
                let name = &self.qualified_name;
                let message =
                    format!("no source for class '{name}': lines {first} and {second} both define it");
                Err(Exception::SourceUnavailable.new_err(py, message))
            }
        }
    }

    /// The `class` statements that have this class's name and first line, and contain its methods.
    fn statements_around<'a>(
        &self,
        text: &'a SourceText,
        method_starts: &[usize],
    ) -> PyResult<Vec<Block<'a>>> {
        let py = self.members.py();
        let first_line = self.members.get_item("__firstlineno__")?.and_then(|it| it.extract::<u32>().ok());
        let name = self.qualified_name.rsplit('.').next().unwrap_or_default();
        let spells = |written: &str, name: &str| normalised(py, written).is_ok_and(|written| written == name);
        let namesakes: Vec<_> = text.classes(|written| spells(written, name)).collect();
        if namesakes.is_empty() && method_starts.is_empty() {
            let message =
                format!("no source for class '{name}': its module has no class statement of that name");
            return Err(Exception::SourceUnavailable.new_err(py, message));
        }
        let mut blocks: Vec<_> = namesakes
            .into_iter()
            .filter(|class| match first_line {
                Some(line) => text.line_start(line).is_some_and(|start| {
                    (class.block.range().start..class.block.header().end).contains(&start)
                }),
                None => !method_starts.is_empty() || spells(&class.qualified_name, &self.qualified_name),
            })
            .map(|class| class.block)
            .filter(|block| method_starts.iter().all(|start| block.range().contains(start)))
            .collect();
        if !method_starts.is_empty() {
            // The last is the innermost.
            blocks.drain(..blocks.len().saturating_sub(1));
        }
        Ok(blocks)
    }

    /// Whether the class has the functions and literals that this statement would define.
    fn may_come_from(&self, statement: &Definition) -> PyResult<bool> {
        let py = self.members.py();
        let tree = match parse_definition(py, statement) {
            Err(error) if error.is_instance_of::<PySyntaxError>(py) => return Ok(false),
            tree => tree?,
        };
        let literal = |node| match tree.negated_operand(node) {
            Some(operand) => tree.constant(operand)?.negated(),
            None => tree.constant(node).cloned(),
        };
        // Each name with the literal that it is last bound to, or with `None` for a plain `def`.
        let mut bindings = AHashMap::new();
        for node in tree.children_in(tree.root(), "body") {
            let value = match tree.kind(node) {
                Kind::Expr | Kind::Pass => continue,
                Kind::FunctionDef | Kind::AsyncFunctionDef | Kind::ClassDef => {
                    let is_decorated = tree.children_in(node, "decorator_list").next().is_some();
                    bindings.extend(
                        tree.identifier(node).map(|it| (it, is_decorated.then_some(Constant::Other))),
                    );
                    continue;
                }
                Kind::Assign | Kind::AnnAssign => tree.children_in(node, "value").next(),
                // After a branch, a loop or a `del`, the members cannot be predicted, so accept the statement.
                _ => return Ok(true),
            };
            for target in tree.children_in(node, "targets").chain(tree.children_in(node, "target")) {
                match (tree.kind(target), tree.identifier(target).zip(value)) {
                    (Kind::Name, Some((name, value))) => {
                        bindings.insert(name, Some(literal(value).unwrap_or(Constant::Other)));
                    }
                    (Kind::Tuple | Kind::List, _) => return Ok(true),
                    _ => {}
                }
            }
        }
        // Python and its tools rewrite `__doc__`, `__slots__` and their like, and fill in a `None` later.
        for (name, written) in bindings.iter().filter(|(name, _)| !tree.symbols()[**name].starts_with("__")) {
            let is_contradicted = match (written, self.members.get_item(&tree.symbols()[*name])?) {
                (None, member) => member.is_none(),
                (Some(written), Some(member)) if *written != Constant::None && !member.is_none() => {
                    contradicts(written, &Constant::of(&member)?)
                }
                _ => false,
            };
            if is_contradicted {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
