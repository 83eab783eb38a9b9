//! Classes and modules that are keyed whole.

use std::collections::BTreeSet;

use ahash::AHashSet;
use livescope_digest::Tag;
use livescope_guard::{Probe, View};
use livescope_installed::cpython::Libraries;
use livescope_manifest::{COMPILED_MEMBER, DependencyKind};
use livescope_namespace::cpython::{stored, text};
use livescope_qual_names::QualName;
use livescope_rules::generated;
use livescope_runtime::class::{self, is_immutable, is_written_in_python};
use livescope_runtime::object::instance_dict;
use livescope_runtime::{Address, Lock, intern, version};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple, PyType};

use super::function::library_callable;
use super::object::{class_of, view};
use crate::cpython::Object;
use crate::cpython::blind::Opaque;
use crate::cpython::bookkeeping::Bookkeeping;
use crate::cpython::deferred::{Omitted, exposure, patches};
use crate::cpython::names::{annotations, env_vars, lazy};
use crate::cpython::reader::{Reader, module_name_in};
use crate::cpython::recheck::{self, Source};
use crate::cpython::sink::{Sink, Task};

pub(super) fn class<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    class: &Bound<'py, PyType>,
) -> PyResult<()> {
    let name = class::qualname(class);
    let release = reader.libraries.of_class(class).or_else(|| reader.libraries.release_of_compiled(class));
    if !is_written_in_python(class) || release.is_some() && !reader.is_entered(class) {
        if release.is_none() {
            sink.cannot_see(Opaque::new(format!("the compiled class {name}")));
        }
        let name = format!("{}.{name}", class::module_name(class));
        sink.library_name(&release.unwrap_or_default(), &name);
        library_callable(reader, sink, class, &name)?;
        if is_immutable(class) {
            return Ok(());
        }
        let node = sink.node();
        sink.deferred.omissions.note(node, Omitted::LibraryClass);
        depend_on_virtual_subclasses(reader, sink, class, true)?;
        return patches::of_class(reader, sink, class);
    }
    sink.give_identity();
    sink.begin_definition();
    sink.tag(Tag::Class);
    let (node, layout) = (sink.node(), reader.layout(class));
    sink.deferred.omissions.note(node, Omitted::Titles);
    sink.deferred.exposure.note_holder(node);
    sink.put_optional(reader.field(class, "__name__"))?;
    class_of(reader, sink, class);
    // It is made anew when the bases of this class, or of any above it, are replaced.
    reader.field(class, "__mro__");
    sink.put_as("__bases__", reader.field(class, "__bases__"))?;
    let prefix = name.rsplit('.').next().unwrap_or_default();
    for scratch in layout.rows.iter().flat_map(|row| row.scratch_members) {
        reader.ignore.attribute(class, scratch);
    }
    let is_generated = generated_members(reader, sink, class, prefix)?;
    if is_generated || layout.has_active_base || exposure::hands_on_its_instances(reader, class)? {
        sink.deferred.exposure.expose(Some(node));
    }
    members(reader, sink, class, Bookkeeping::Class, Some(prefix))?;
    env_vars::of_settings_class(reader, sink, class)?;
    depend_on_virtual_subclasses(reader, sink, class, false)?;
    value_aliases(reader, sink, class)?;
    annotations::of_class(reader, sink, class)
}

/// Keys what a library has made of the class, and leaves that out of its other members. False if there is none.
fn generated_members<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    class: &Bound<'py, PyType>,
    prefix: &str,
) -> PyResult<bool> {
    let Some(names) = generated::members(class)? else { return Ok(false) };
    for name in [names.fields, names.compiled].iter().chain(names.scratch) {
        reader.ignore.attribute(class, name);
    }
    let fields =
        reader.member(class, names.fields).map(|it| view(reader, sink, &it, View::Dict)).unwrap_or_default();
    let fields = fields.chunks_exact(2).filter_map(|pair| Some((text(&pair[0])?, pair[1].clone())));
    for (name, member) in
        fields.chain(reader.member(class, names.compiled).map(|it| (COMPILED_MEMBER.into(), it)))
    {
        sink.depend_on_member(Some(prefix), name, Task::Value(member))?;
    }
    Ok(true)
}

/// Libraries register their own classes as they are loaded, so of a library's abstract class only the user's are keyed.
fn depend_on_virtual_subclasses<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    class: &Bound<'py, PyType>,
    is_users_only: bool,
) -> PyResult<()> {
    if class::member(class, intern!(reader.py, "_abc_impl")).is_none() {
        return Ok(());
    }
    let registered = recheck::computed(reader, class, Source::VirtualSubclasses { is_users_only })?;
    let registered = registered.cast::<PyTuple>()?.as_slice();
    if !registered.is_empty() {
        sink.depend("register".into(), DependencyKind::Member, Task::Members(registered.into()))?;
    }
    Ok(())
}

/// The classes given to `register` of an abstract class or of any of its subclasses, in the order of their addresses.
pub(crate) fn virtual_subclasses<'py>(
    class: &Bound<'py, PyType>,
    is_users_only: bool,
) -> PyResult<Vec<Object<'py>>> {
    /// A version of the registries, and the libraries' classes that then had none of the user's.
    static WITHOUT_ANY: Lock<(u64, BTreeSet<usize>)> = Lock::new((0, BTreeSet::new()));
    let (py, address) = (class.py(), Address::of(class).number());
    let now = version::of_abc_registries(py).filter(|_| is_users_only).map(u64::from);
    if WITHOUT_ANY.with(py, |(then, classes)| Some(*then) == now && classes.contains(&address)) {
        return Ok(Vec::new());
    }
    let (mut waiting, mut met, mut found) = (vec![class.clone().into_any()], AHashSet::new(), Vec::new());
    while let Some(class) = waiting.pop() {
        if class.is_instance_of::<PyType>() && met.insert(Address::of(&class)) {
            let mut references = Vec::new();
            View::Registered.all(&class, |reference| {
                references.push(reference.clone());
                true
            });
            for reference in references {
                let registered = reference.call0()?;
                // What is registered may be an abstract class with registrations of its own.
                waiting.push(registered.clone());
                found.extend(registered.cast_into::<PyType>());
            }
            if stored(&class, "_abc_impl").is_some() {
                waiting.extend(
                    py.get_type::<PyType>().call_method1("__subclasses__", (class,))?.extract::<Vec<_>>()?,
                );
            }
        }
    }
    if is_users_only {
        let mut libraries = Libraries::new(py, &[])?;
        found.retain(|class| {
            is_written_in_python(class) && libraries.of_name(&class::module_name(class)).is_none()
        });
    }
    if let Some(now) = now.filter(|_| found.is_empty()) {
        WITHOUT_ANY.with(py, |(then, classes)| {
            if std::mem::replace(then, now) != now {
                classes.clear();
            }
            classes.insert(address)
        });
    }
    found.sort_unstable_by_key(|class| Address::of(class).number());
    found.dedup_by_key(|class| Address::of(class));
    Ok(found.into_iter().map(Bound::into_any).collect())
}

/// The further values by which an enum's members are found. A flag keeps only a cache there.
fn value_aliases<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    class: &Bound<'py, PyType>,
) -> PyResult<()> {
    let is_flag =
        || class::mro(class).iter().any(|base| base.cast().is_ok_and(|base| class::qualname(base) == "Flag"));
    let name = intern!(reader.py, "_value2member_map_");
    let Some(by_value) = class::member(class, name).filter(|it| it.is_instance_of::<PyDict>() && !is_flag())
    else {
        return Ok(());
    };
    reader.one(class, Probe::Member(name));
    for pair in view(reader, sink, &by_value, View::Dict).chunks_exact(2) {
        if stored(&pair[1], "_value_").is_some_and(|value| !value.is(&pair[0])) {
            sink.put_all(pair)?;
        }
    }
    Ok(())
}

pub(super) fn module<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    module: &Bound<'py, PyModule>,
) -> PyResult<()> {
    let node = sink.node();
    if let Some((release, name)) = reader.library_module(module) {
        sink.library_name(&release, &name);
        sink.deferred.libraries.note_module(&name, true);
        sink.deferred.omissions.note(node, Omitted::LibraryModule);
        return Ok(());
    }
    lazy::load_module(reader, sink, module)?;
    lazy::load_submodules(reader, sink, module, None)?;
    sink.give_identity();
    sink.begin_definition();
    sink.tag(Tag::Module);
    sink.deferred.omissions.note(node, Omitted::UserModule);
    class_of(reader, sink, module);
    // A library's hook, as lazy loaders install, is not entered, yet it may import more of the user's code.
    let names = [intern!(reader.py, "__getattr__"), intern!(reader.py, "__getattribute__")];
    let own_hook = instance_dict(module).and_then(|globals| globals.get_item(names[0]).ok()?);
    let mut hooks =
        names.map(|name| class::member(&module.get_type(), name)).into_iter().chain([own_hook]).flatten();
    if hooks.any(|hook| hook.cast().is_ok_and(|hook| reader.libraries.of_function(hook).is_some())) {
        sink.cannot_see(Opaque::new("what a library's __getattr__ loads into this module"));
    }
    members(reader, sink, module, Bookkeeping::Module, None)
}

/// The globals of a function. They need not be a module's: `exec` takes any dict.
pub(crate) fn globals<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    globals: &Bound<'py, PyDict>,
) -> PyResult<()> {
    sink.tag(Tag::Module);
    let module = reader.libraries.modules.get_item(module_name_in(globals))?;
    if let Some(module) = module.filter(|module| instance_dict(module).is_some_and(|it| it.is(globals))) {
        // The code may go through them in order.
        sink.deferred.omissions.note_stray_name("__dict__", false);
        return sink.put(&module);
    }
    let entries = view(reader, sink, globals, View::Dict);
    let is_member = |name: &Object<'py>| {
        !Bookkeeping::Module.has(name)
            && !text(name).is_some_and(|name| reader.ignore.has(&QualName::symbol(&name)))
    };
    let entries: Vec<_> =
        entries.chunks_exact(2).filter(|pair| is_member(&pair[0])).flatten().cloned().collect();
    entries.iter().step_by(2).filter_map(text).for_each(|name| sink.text(&name));
    depend_on_members(reader, sink, &entries, None)
}

fn members<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    owner: &Object<'py>,
    bookkeeping: Bookkeeping,
    prefix: Option<&str>,
) -> PyResult<()> {
    // `ignore` takes a member by the name under which it is listed.
    match prefix {
        Some(prefix) => reader.ignore.attributes_under(&QualName::symbol(prefix), owner),
        None => {
            let is_member = |name: &&str| stored(owner, name).is_some();
            for name in
                reader.ignore.find(|ignored| ignored.root().filter(|_| ignored.is_symbol()).filter(is_member))
            {
                reader.ignore.attribute(owner, name);
            }
        }
    }
    let entries = reader.own_attributes(owner, bookkeeping);
    depend_on_members(reader, sink, &entries, prefix)
}

/// Each member is a dependency. They are sorted, so moving a method is no change.
fn depend_on_members<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    entries: &[Object<'py>],
    prefix: Option<&str>,
) -> PyResult<()> {
    let mut members: Vec<_> =
        entries.chunks_exact(2).filter_map(|pair| Some((text(&pair[0])?, &pair[1]))).collect();
    members.sort_by(|(first, _), (second, _)| first.cmp(second));
    for (name, member) in members {
        let task = match lazy::load_if_lazy(reader, member.clone())? {
            // A module's own functions say what they read of its imports. `omitted` covers other code.
            Some(member) => match reader.library_module(&member).filter(|_| prefix.is_none()) {
                Some((release, name)) => Task::Note(format!("module {name} of {release}").into()),
                None => Task::Value(member),
            },
            None => Task::Note("failed import".into()),
        };
        sink.depend_on_member(prefix, name, task)?;
    }
    Ok(())
}
