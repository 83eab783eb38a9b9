//! `getattr` that stops before it would run user code.
//!
//! [`locate_by`] says which descriptor or hook Python would call, and [`Getter`] what calling it may run.

use livescope_runtime::descriptor::{self, Native};
use livescope_runtime::module::{is_lazy_import, loaded_class};
use livescope_runtime::object::generic_attribute;
use livescope_runtime::{class, intern, is_method, without_python_calls};
use pyo3::prelude::*;
use pyo3::types::{PyModule, PyString, PyType, PyWeakrefProxy};

use super::getter::{Getter, without_running};
use super::location::{Location, Routine, Unobserved, has_hook, locate_by};
use super::{Answer, answer};
use crate::{Evaluate, Lookup};

type Object<'py> = Bound<'py, PyAny>;

/// What `getattr(object, name)` gives, if `evaluate` allows the code that it would run.
#[inline]
pub fn attribute<'py>(
    object: &Bound<'py, PyAny>,
    name: &Bound<'py, PyString>,
    evaluate: Evaluate,
) -> PyResult<Lookup<Bound<'py, PyAny>, PyErr>> {
    let access = AttributeLookup { name, evaluate };
    if evaluate == Evaluate::All { access.run(object) } else { access.on(object) }
}

/// What `class.name` gives, if the class or a base holds it and no user code would run.
///
/// The metaclass is not asked, since an instance would not see its members.
pub fn instance_attribute_of_class<'py>(
    class: &Bound<'py, PyType>,
    name: &Bound<'py, PyString>,
) -> Option<Bound<'py, PyAny>> {
    AttributeLookup { name, evaluate: Evaluate::None }
        .get(class::member(class, name)?, None, class)
        .ok()?
        .found()
}

/// The object's `__name__`, if that is a string and reading it runs no user code.
pub fn name_of<'py>(object: &Bound<'py, PyAny>) -> Option<Bound<'py, PyString>> {
    attribute(object, intern!(object.py(), "__name__"), Evaluate::None).ok()?.found()?.cast_into().ok()
}

/// One attribute look-up, on an object and on any object that it forwards to.
#[derive(Clone, Copy)]
struct AttributeLookup<'a, 'py> {
    name: &'a Bound<'py, PyString>,
    evaluate: Evaluate,
}

impl<'py> AttributeLookup<'_, 'py> {
    #[inline]
    fn on(self, object: &Object<'py>) -> Answer<'py> {
        let class = class::of(object);
        let routine = Routine::unobserved(&class);
        let lookup = match routine {
            Routine::Instance | Routine::Module | Routine::Class => {
                self.by_standard_routine(routine, object, &class)?
            }
            Routine::Super => self.on_super(object, &class)?,
            Routine::Foreign => return self.by_foreign_routine(object, &class),
            Routine::Python => return self.by_python_routine(object, &class),
        };
        let may_import = cfg!(Py_3_15) && routine == Routine::Module && self.evaluate != Evaluate::None;
        match lookup {
            Lookup::Found(value) if may_import && is_lazy_import(&value) => self.run(object),
            // After `lazy import a.b`, the module `a` has no placeholder for `b`.
            Lookup::Missing if may_import || has_hook(object, &mut Unobserved) => self.run_hook(object),
            lookup => Ok(lookup),
        }
    }

    fn run(self, object: &Object<'py>) -> Answer<'py> {
        answer(object.py(), object.getattr(self.name).map(Some))
    }

    fn run_hook(self, object: &Object<'py>) -> Answer<'py> {
        if self.evaluate == Evaluate::None { Ok(Lookup::RunsCode) } else { self.run(object) }
    }

    /// Runs `read`, which calls a getter of this kind, if `evaluate` allows it.
    #[inline]
    fn call(self, getter: Getter, read: impl FnOnce() -> PyResult<Option<Object<'py>>>) -> Answer<'py> {
        let py = self.name.py();
        match getter {
            Getter::UserCode => Ok(Lookup::RunsCode),
            Getter::MayForward if self.evaluate == Evaluate::None => {
                without_python_calls(py, read).map_or(Ok(Lookup::RunsCode), |result| answer(py, result))
            }
            _ => answer(py, read()),
        }
    }

    /// `member.__get__(instance, owner)`, or the member if it is no descriptor.
    fn get(
        self,
        member: Object<'py>,
        instance: Option<&Object<'py>>,
        owner: &Bound<'py, PyType>,
    ) -> Answer<'py> {
        match Getter::of(&member, instance) {
            Getter::UserCode => Ok(without_running(member, self.name, instance, owner)),
            getter => self.call(getter, || descriptor::get(&member, instance, owner).map(Some)),
        }
    }

    #[inline]
    fn by_standard_routine(
        self,
        routine: Routine,
        object: &Object<'py>,
        class: &Bound<'py, PyType>,
    ) -> Answer<'py> {
        // CPython's own function is quicker, and does not make an instance build its dictionary.
        if routine != Routine::Class {
            let getter = class::member(class, self.name)
                .map_or(Getter::Inert, |member| Getter::of(&member, Some(object)));
            if getter != Getter::UserCode {
                return self.call(getter, || generic_attribute(object, self.name));
            }
        }
        match locate_by(routine, object, class, self.name, &mut Unobserved) {
            Location::DataDescriptor(member) | Location::Member(member) => {
                self.get(member, Some(object), class)
            }
            Location::OwnMember(member) => self.get(member, None, object.cast()?),
            Location::Own(value) => Ok(Lookup::Found(value)),
            Location::Absent => Ok(Lookup::Missing),
            Location::Unknown => Ok(Lookup::RunsCode),
        }
    }

    /// `super.__getattribute__`: searches the rest of the receiver's MRO, then the `super` object itself.
    fn on_super(self, proxy: &Object<'py>, class: &Bound<'py, PyType>) -> Answer<'py> {
        let py = proxy.py();
        let on_proxy = |name| Self { name, ..self }.by_standard_routine(Routine::Instance, proxy, class);
        let field = |name| on_proxy(name).ok()?.found();
        if self.name != "__class__"
            && let Some(after) = field(intern!(py, "__thisclass__"))
            && let Some(receiver) = field(intern!(py, "__self__"))
            && let Some(Ok(owner)) = field(intern!(py, "__self_class__")).map(Bound::cast_into::<PyType>)
        {
            let mut following = class::mro(&owner).into_iter().skip_while(|class| !class.is(&after)).skip(1);
            if let Some(member) = following.find_map(|class| class::own_member(class.cast().ok()?, self.name))
            {
                return self.get(member, (!receiver.is(&owner)).then_some(&receiver), &owner);
            }
        }
        on_proxy(self.name)
    }

    /// A `__getattribute__` written in Python. Only `LazyLoader`'s is understood, and it is treated like a
    /// `__getattr__`.
    fn by_python_routine(self, object: &Object<'py>, class: &Bound<'py, PyType>) -> Answer<'py> {
        let py = object.py();
        let is_lazy_module = object.is_instance_of::<PyModule>()
            && loaded_class(intern!(py, "importlib.util"), intern!(py, "_LazyModule"))
                .is_some_and(|lazy| lazy.is(class));
        if is_lazy_module { self.run_hook(object) } else { Ok(Lookup::RunsCode) }
    }

    /// Bound methods and weak proxies forward to another object, any number of times.
    fn by_foreign_routine(self, object: &Object<'py>, class: &Bound<'py, PyType>) -> Answer<'py> {
        let mut target = object.clone();
        loop {
            if is_method(&target) {
                if class::member(&target.get_type(), self.name).is_some() {
                    return self.by_standard_routine(Routine::Instance, &target, &target.get_type());
                }
                target = target.getattr(intern!(object.py(), "__func__"))?;
            } else if let Ok(proxy) = target.cast::<PyWeakrefProxy>() {
                let Some(referent) = proxy.upgrade() else { return self.run(&target) };
                target = referent;
            } else if target.is(object) {
                return self.by_unknown_routine(object, class);
            } else {
                return self.on(&target);
            }
        }
    }

    /// An extension's own `tp_getattro` may ask any other object. So it is treated like a `__getattr__`, except for
    /// the names that the class itself defines.
    fn by_unknown_routine(self, object: &Object<'py>, class: &Bound<'py, PyType>) -> Answer<'py> {
        let (py, as_class) = (object.py(), object.cast::<PyType>().ok());
        let member = class::member(class, self.name);
        let own_member = as_class.and_then(|class| class::member(class, self.name));
        let is_user_code = |member: &Option<Object<'py>>, instance| {
            member.as_ref().is_some_and(|member| Getter::of(member, instance) == Getter::UserCode)
        };
        if is_user_code(&member, Some(object)) || is_user_code(&own_member, None) {
            return Ok(Lookup::RunsCode);
        }
        let is_from_thread_local = |name| {
            let method = class::member(class, name);
            method
                .as_ref()
                .and_then(Native::of)
                .is_some_and(|native| native.class_name() == b"_thread._local")
        };
        let getter = if is_from_thread_local(intern!(py, "__getattribute__")) {
            // The first read on each thread calls `__init__`.
            let init = class::member(class, intern!(py, "__init__"));
            init.is_some_and(|init| descriptor::is_slot_wrapper(&init)).then_some(Getter::Inert)
        } else {
            if as_class.is_some() { own_member } else { member }.map(|_| Getter::MayForward)
        };
        match getter.filter(|_| !has_hook(object, &mut Unobserved)) {
            Some(getter) => self.call(getter, || object.getattr(self.name).map(Some)),
            None => self.run_hook(object),
        }
    }
}
