//! The text of a class. Its body's code is gone, so its methods and members stand witness.

use livescope_runtime::{Exception, intern};
use livescope_syntax::text::{Block, Definition};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFunction, PyModule, PyString, PyType};

use super::compiled::Recipe;
use super::evidence::Evidence;
use super::function::{cut, normalised};
use super::literals::contradicts;
use super::origin::Origin;
use crate::cpython::Callee;
use crate::cpython::bytecode::{Code, Instruction, Op};

/// The `class` statement that made this very class. The errors are those of
/// [`function_source`](super::function_source).
pub fn class_source(class: &Bound<'_, PyType>) -> PyResult<Definition> {
    let witness = Witness::of(class)?;
    let subject = || format!("class '{}'", witness.qualified_name);
    let Some(origin) = witness.origin()? else {
        let message = format!("no source for {}: it has no methods, and its module has no file", subject());
        return Err(Exception::SourceUnavailable.new_err(class.py(), message));
    };
    origin.search(subject, |evidence| witness.cut(evidence))
}

/// What a live class tells about the statement that made it.
pub(super) struct Witness<'py> {
    qualified_name: String,
    members: Bound<'py, PyDict>,
    /// The functions that were written in its body.
    pub methods: Vec<Bound<'py, PyFunction>>,
}

impl<'py> Witness<'py> {
    pub fn of(class: &Bound<'py, PyType>) -> PyResult<Self> {
        let py = class.py();
        let dictionary = py.get_type::<PyType>().getattr("__dict__")?.get_item("__dict__")?;
        let members =
            dictionary.call_method1("__get__", (class,))?.call_method0("copy")?.cast_into::<PyDict>()?;
        let mut qualified_name = class.qualname()?.to_string();
        let mut owned = Vec::new();
        for (key, member) in &members {
            let Some(function) = function_in(&member)? else { continue };
            let name = function.getattr(intern!(py, "__code__"))?.getattr(intern!(py, "co_qualname"))?;
            let name = name.to_string();
            // The compiler names `__annotate__`, and tools such as `dataclasses` compile more from strings.
            let (Some((owner, name)), Ok(key)) = (name.rsplit_once('.'), key.cast_exact::<PyString>()) else {
                continue;
            };
            if name != "__annotate__" && key.to_string_lossy().ends_with(name) {
                owned.push((owner.to_owned(), function));
            }
        }
        // A decorator or the module may have changed `__qualname__`, but seldom `__name__` too.
        let name = class.name()?.to_string();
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
            let globals = method.getattr("__globals__")?.cast_into().ok();
            return Origin::of_code(&method.getattr("__code__")?, globals).map(Some);
        }
        let modules = py.import("sys")?.getattr("modules")?;
        let name =
            self.members.get_item("__module__")?.filter(|name| name.is_exact_instance_of::<PyString>());
        let module = name.and_then(|name| modules.get_item(name).ok()?.cast_into::<PyModule>().ok());
        Ok(module.and_then(|module| Origin::of_module(&module)))
    }

    fn cut(&self, evidence: &Evidence<'_, 'py>) -> PyResult<Option<Definition>> {
        let text = &evidence.document.text;
        let mut starts = Vec::new();
        for method in &self.methods {
            let code = Code::of(&method.getattr("__code__")?)?;
            if cut(&code, Some(method), evidence)?.is_none() {
                return Ok(None);
            }
            starts.extend(text.line_start(code.first_line));
        }
        let line_of = |block: &Block<'_>| text.position(block.range().start).0;
        let first_line =
            self.members.get_item("__firstlineno__")?.and_then(|line| line.extract::<u32>().ok());
        let name = self.qualified_name.rsplit('.').next().unwrap_or_default();
        let py = self.members.py();
        let spells = |written: &str, name: &str| normalised(py, written).is_ok_and(|written| written == name);
        let namesakes: Vec<_> = text.classes(|written| spells(written, name)).collect();
        if namesakes.is_empty() && starts.is_empty() {
            let message =
                format!("no source for class '{name}': its module has no class statement of that name");
            return Err(Exception::SourceUnavailable.new_err(py, message));
        }
        let mut blocks: Vec<Block<'_>> = namesakes
            .into_iter()
            .filter(|class| match first_line.and_then(|line| text.line_start(line)) {
                Some(start) => (class.block.range().start..class.block.header().end).contains(&start),
                None => {
                    first_line.is_none()
                        && (!starts.is_empty() || spells(&class.qualified_name, &self.qualified_name))
                }
            })
            .map(|class| class.block)
            .filter(|block| starts.iter().all(|start| block.range().contains(start)))
            .collect();
        if !starts.is_empty() {
            blocks.drain(..blocks.len().saturating_sub(1));
        }
        if evidence.may_be_edited() || blocks.len() > 1 {
            let compiled = evidence.document.compiled(py, Recipe::Whole(0), None)?;
            let mut possible = Vec::new();
            for block in blocks {
                let lines = line_of(&block)..=text.position(block.header().start).0;
                let body = lines.filter_map(|line| compiled.named(py, name, line).next()).next();
                if body.map_or(Ok(!starts.is_empty()), |body| self.may_come_from(&Code::of(body)?))? {
                    possible.push(block);
                }
            }
            blocks = possible;
        }
        match blocks.as_slice() {
            [] => Ok(None),
            [block] => Ok(Some(text.cut_block(block))),
            [first, second, ..] => {
                let (name, first, second) = (&self.qualified_name, line_of(first), line_of(second));
                let message =
                    format!("no source for class '{name}': lines {first} and {second} both define it");
                Err(Exception::SourceUnavailable.new_err(py, message))
            }
        }
    }

    /// Whether the class has the functions and literals that a body without branches leaves behind.
    fn may_come_from(&self, body: &Code<'py>) -> PyResult<bool> {
        let instructions: Vec<Instruction> = body.instructions().collect();
        if instructions.iter().any(|it| it.jump_target().is_some()) {
            return Ok(true);
        }
        let mut last_values = ahash::AHashMap::new();
        for pair in instructions.windows(2).filter(|pair| pair[1].op == Op::StoreName) {
            last_values.insert(pair[1].argument, pair[0]);
        }
        for (name, value) in last_values {
            let Some(name) = body.name(name) else { continue };
            let member = self.members.get_item(name)?;
            let literal = match value.op {
                Op::LoadConst => body.constants.get_item(value.argument)?,
                Op::LoadSmallInt => value.argument.into_pyobject(self.members.py())?.into_any(),
                Op::MakeFunction if member.is_none() && !name.starts_with("__") => return Ok(false),
                _ => continue,
            };
            // Python and its tools rewrite `__doc__`, `__slots__` and their like.
            if let Some(member) = member.filter(|_| !name.starts_with("__"))
                && contradicts(&literal, &member)?
            {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// The function in a member of a class or module, under its decorators.
pub(super) fn function_in<'py>(member: &Bound<'py, PyAny>) -> PyResult<Option<Bound<'py, PyFunction>>> {
    let py = member.py();
    let mut member = member.clone();
    if member.get_type_ptr() == &raw mut pyo3::ffi::PyProperty_Type {
        member = member.getattr(intern!(py, "fget"))?;
    }
    match Callee::of(&member, true) {
        Ok(callee) => Ok(Some(callee.function)),
        Err(error) => super::evidence::ordinary(py, error).map(|_| None),
    }
}
