//! The outside names that a code object reads, for functions with no source.

use ahash::{AHashMap, AHashSet};
use livescope_runtime::intern;
use pyo3::prelude::*;

use super::stores::{Path, Root, Stores, reaches};
use super::{Code, Instruction, Op, Span};

/// What a code object and the code nested in it read and import.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CodeReads {
    /// In source order.
    pub chains: Vec<Chain>,
    /// In source order.
    pub imports: Vec<CodeImport>,
}

/// A read of a global, a closure variable or a parameter, and of the attributes that follow it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Chain {
    /// The variable. Private names are mangled, here and in `attributes`.
    pub root: String,
    /// Whether the root is in the function's closure.
    pub is_closure: bool,
    /// Whether the root is a parameter of the function itself.
    pub is_parameter: bool,
    /// `["linalg", "norm"]` for `np.linalg.norm`.
    pub attributes: Vec<String>,
    /// The first part that the code may have stored to or deleted by then: 0 is the root, 1 the first attribute.
    pub reassigned_from: Option<usize>,
    /// Whether the whole chain is known to be called.
    pub is_called: bool,
    /// From 1.
    pub line: u32,
    /// In UTF-8 bytes from 0. It is 0 if the code has no columns.
    pub column: u32,
}

/// An `import` statement.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CodeImport {
    /// Without leading dots.
    pub module: String,
    /// The number of leading dots.
    pub level: u32,
    /// The names after `from module import`.
    pub members: Vec<String>,
}

/// Reads `code`, which must be a code object, and all code nested in it.
pub fn read_bytecode(code: &Bound<'_, PyAny>) -> PyResult<CodeReads> {
    let mut reader = Reader::default();
    let mut seen = AHashSet::new();
    let mut pending = vec![(code.clone(), None)];
    for scope in 0.. {
        let Some((object, inherited)) = pending.pop() else { break };
        let code = Code::of(&object)?;
        let variables = Variables::of(&code, scope, inherited)?;
        reader.read(&code, &variables);
        for child in code.children().filter(|child| seen.insert(child.as_ptr())) {
            let free: Vec<String> = child.getattr(intern!(code.object.py(), "co_freevars"))?.extract()?;
            let roots = free.into_iter().map(|name| variables.cell_named(name)).collect();
            pending.push((child.clone(), Some(roots)));
        }
    }
    Ok(reader.finish())
}

/// What each slot of a frame stands for.
struct Variables {
    scope: usize,
    slots: Vec<Root>,
    cells: AHashMap<String, usize>,
}

impl Variables {
    /// `inherited` has the roots of nested code's free variables.
    fn of(code: &Code<'_>, scope: usize, inherited: Option<Vec<Root>>) -> PyResult<Self> {
        let py = code.object.py();
        let parameters = if inherited.is_none() { code.parameter_count()? } else { 0 };
        let locals: Vec<String> = code.locals.extract()?;
        let local_slots: AHashMap<&String, usize> = locals.iter().zip(0..).collect();
        let root = |(slot, name): (usize, &String)| match slot < parameters {
            true => Root::Parameter(name.clone()),
            false => Root::Local(scope, name.clone()),
        };
        let mut slots: Vec<Root> = locals.iter().enumerate().map(root).collect();
        let mut cells = AHashMap::new();
        for name in code.object.getattr(intern!(py, "co_cellvars"))?.extract::<Vec<String>>()? {
            let slot = local_slots.get(&name).copied().unwrap_or_else(|| {
                slots.push(Root::Local(scope, name.clone()));
                slots.len() - 1
            });
            cells.insert(name, slot);
        }
        let free: Vec<String> = code.object.getattr(intern!(py, "co_freevars"))?.extract()?;
        let roots = inherited.unwrap_or_else(|| free.iter().cloned().map(Root::Closure).collect());
        for (name, root) in free.into_iter().zip(roots) {
            // A class has a `__class__` cell of its own. An inlined comprehension's cell hides nothing.
            if name != "__class__" || !cells.contains_key(&name) {
                cells.insert(name, slots.len());
            }
            slots.push(root);
        }
        Ok(Self { scope, slots, cells })
    }

    fn cell_named(&self, name: String) -> Root {
        self.cells.get(&name).map_or(Root::Local(self.scope, name), |&slot| self.slots[slot].clone())
    }

    /// From 3.13, `LOAD_FAST` of a cell passes it to a nested function and reads nothing.
    fn plain(&self, slot: usize) -> Option<Root> {
        let root = self.slots.get(slot)?;
        let (Root::Global(name) | Root::Closure(name) | Root::Parameter(name) | Root::Local(_, name)) = root;
        (self.cells.get(name) != Some(&slot)).then(|| root.clone())
    }
}

struct Found {
    path: Path,
    start: (u32, u32),
    end: Option<(u32, u32)>,
    /// Where the function reads it. Nested code may run at any time, so it counts as last.
    offset: usize,
    is_called: bool,
    /// The class body that reads it may have bound the name.
    is_shadowed: bool,
    /// The second of two loads that share an instruction has the first's position.
    is_misplaced: bool,
}

#[derive(Default)]
struct Reader {
    found: Vec<Found>,
    imports: Vec<((u32, u32), CodeImport)>,
    stores: Stores,
}

fn start_of(instruction: &Instruction) -> (u32, u32) {
    instruction.span.map_or((instruction.line, 0), |span| span.start)
}

impl Reader {
    fn read(&mut self, code: &Code<'_>, variables: &Variables) {
        let all: Vec<Instruction> = code.instructions().collect();
        let targets: AHashSet<usize> = all.iter().filter_map(Instruction::jump_target).collect();
        let mut class_names = AHashSet::new();
        if all.iter().any(|instruction| instruction.op == Op::JumpBackward) {
            class_names.extend(all.iter().filter(|it| it.op == Op::StoreName).map(|it| it.argument));
        }
        let first = self.found.len();
        let is_nested = variables.scope > 0;
        let reaches = if is_nested { vec![0; all.len()] } else { reaches(&all) };
        // Whether the latest chain is what the previous instruction left on the stack.
        let mut is_open = false;
        for (index, instruction) in all.iter().enumerate() {
            let &Instruction { op, argument, .. } = instruction;
            self.stores.reach = reaches[index];
            let continues = std::mem::take(&mut is_open) && !targets.contains(&instruction.offset);
            let top = self.found.last_mut().filter(|_| continues);
            let name = || code.name(argument).unwrap_or_default().to_owned();
            let next = all.get(index + 1);
            let (high, low) = (argument >> 4, argument & 15);
            match (op, top) {
                (Op::LoadAttr | Op::LoadMethod, Some(top)) => {
                    top.path.attributes.push(name());
                    top.end = instruction.span.map(|span| span.end);
                    top.is_called = op == Op::LoadMethod;
                    if std::mem::take(&mut top.is_misplaced) && instruction.line == top.start.0 {
                        top.start = start_of(instruction);
                    }
                    // `a.b += 1` copies `a`, to store to it afterwards.
                    if all[index - 1].op == Op::Copy {
                        self.stores.add(top.path.clone());
                    }
                    is_open = true;
                }
                (Op::Copy, Some(_)) => {
                    is_open = argument == 1 && next.is_some_and(|next| next.op == Op::LoadAttr);
                }
                (Op::StoreAttr, Some(top)) => {
                    let mut path = top.path.clone();
                    path.attributes.push(name());
                    self.stores.add(path);
                }
                (Op::StoreVariable | Op::StoreFastLoadFast | Op::StoreFastStoreFast, top) => {
                    let value = top.map(|top| top.path.clone());
                    self.bind(variables, if op == Op::StoreVariable { argument } else { high }, value);
                    match op {
                        Op::StoreFastStoreFast => self.bind(variables, low, None),
                        Op::StoreFastLoadFast => {
                            is_open = self.open_second(variables.plain(low), instruction)
                        }
                        _ => {}
                    }
                }
                (Op::StoreGlobal, _) => self.stores.add(Root::Global(name()).into()),
                (Op::StoreName, _) => drop(class_names.insert(argument)),
                (Op::LoadGlobal, _) => is_open = self.open(Some(Root::Global(name())), instruction),
                (Op::LoadName, _) if !is_class_bookkeeping(code, instruction, next) => {
                    is_open = self.open(Some(Root::Global(name())), instruction);
                    let latest = self.found.len() - 1;
                    self.found[latest].is_shadowed = class_names.contains(&argument);
                }
                (Op::LoadDeref, _) => {
                    is_open = self.open(variables.slots.get(argument).cloned(), instruction)
                }
                (Op::LoadFast, _) => is_open = self.open(variables.plain(argument), instruction),
                (Op::LoadFastLoadFast, _) => {
                    self.open(variables.plain(high), instruction);
                    is_open = self.open_second(variables.plain(low), instruction);
                }
                (Op::ImportName, _) => {
                    self.imports.push((start_of(instruction), import(code, name(), &all[..index])));
                }
                _ => {}
            }
        }
        if is_nested {
            self.found[first..].iter_mut().for_each(|found| found.offset = usize::MAX);
        }
        mark_calls(&mut self.found[first..], &all);
    }

    fn bind(&mut self, variables: &Variables, slot: usize, value: Option<Path>) {
        if let Some(root) = variables.slots.get(slot) {
            self.stores.bind(root.clone(), value);
        }
    }

    fn open(&mut self, root: Option<Root>, instruction: &Instruction) -> bool {
        let Some(root) = root else { return false };
        self.found.push(Found {
            path: root.into(),
            start: start_of(instruction),
            end: instruction.span.map(|span| span.end),
            offset: instruction.offset,
            is_called: false,
            is_shadowed: false,
            is_misplaced: false,
        });
        true
    }

    fn open_second(&mut self, root: Option<Root>, instruction: &Instruction) -> bool {
        let is_open = self.open(root, instruction);
        if let Some(found) = self.found.last_mut().filter(|_| is_open) {
            (found.is_misplaced, found.end, found.offset) = (true, None, instruction.next);
        }
        is_open
    }

    fn finish(mut self) -> CodeReads {
        let stored = self.stores.finish();
        self.found.sort_by_key(|found| found.start);
        // The compiler repeats `finally` blocks and loop conditions.
        let mut last_copies = AHashMap::new();
        for found in &self.found {
            let offset = last_copies.entry((found.start, &found.path)).or_insert(found.offset);
            *offset = found.offset.max(*offset);
        }
        let chains = self.found.iter();
        let chains = chains.filter_map(|Found { path, start, is_called, is_shadowed, .. }| {
            let offset = last_copies.remove(&(*start, path))?;
            let (Root::Global(root) | Root::Closure(root) | Root::Parameter(root)) = &path.root else {
                return None;
            };
            Some(Chain {
                root: root.clone(),
                is_closure: matches!(path.root, Root::Closure(_)),
                is_parameter: matches!(path.root, Root::Parameter(_)),
                attributes: path.attributes.clone(),
                reassigned_from: if *is_shadowed { Some(0) } else { stored.first_in(path, offset) },
                is_called: *is_called,
                line: start.0,
                column: start.1,
            })
        });
        self.imports.sort_by_key(|(start, _)| *start);
        self.imports.dedup();
        CodeReads { chains: chains.collect(), imports: self.imports.into_iter().map(|(_, it)| it).collect() }
    }
}

/// Whether the compiler made up this read, to set a class's `__module__` or record an annotation.
fn is_class_bookkeeping(code: &Code<'_>, load: &Instruction, next: Option<&Instruction>) -> bool {
    match code.name(load.argument) {
        Some("__name__") => next
            .is_some_and(|next| next.op == Op::StoreName && code.name(next.argument) == Some("__module__")),
        name => name == Some("__annotations__"),
    }
}

/// An import's level and members are the two constants before it.
fn import(code: &Code<'_>, module: String, before: &[Instruction]) -> CodeImport {
    let operand = |back: usize| before.get(before.len().checked_sub(back)?);
    let constant =
        |load: &Instruction| code.constants.get_item(load.argument).ok().filter(|_| load.op == Op::LoadConst);
    let level = operand(2).and_then(|load| match load.op {
        Op::LoadSmallInt => u32::try_from(load.argument).ok(),
        _ => constant(load)?.extract().ok(),
    });
    let members = operand(1).and_then(|load| constant(load)?.extract().ok());
    CodeImport { module, level: level.unwrap_or(0), members: members.unwrap_or_default() }
}

/// A chain is called if the smallest longer expression that starts with it is a call.
fn mark_calls(chains: &mut [Found], instructions: &[Instruction]) {
    let mut spans: Vec<(Span, bool)> =
        instructions.iter().filter_map(|it| Some((it.span?, it.op != Op::Call))).collect();
    spans.sort_unstable();
    for chain in chains {
        let Some(own) = chain.end.map(|end| Span { start: chain.start, end }) else { continue };
        let longer = spans.get(spans.partition_point(|(span, _)| *span <= own));
        chain.is_called |= longer.is_some_and(|&(span, is_other)| span.start == own.start && !is_other);
    }
}
