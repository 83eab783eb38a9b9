//! What reads environment variables on its caller's behalf.

use std::path::PathBuf;

use livescope_runtime::{class, intern, module};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyType};

use crate::Object;
use livescope_namespace::cpython::stored_text;

/// Whether shells and notebooks set the variable for themselves, so that it differs from run to run.
pub fn is_shell_variable(name: &str) -> bool {
    matches!(name, "_" | "PWD" | "OLDPWD" | "SHLVL") || name.starts_with("JPY_")
}

/// Whether calling this function or class of a library may read any variable.
pub fn reads_any_variable(module: &str, name: &str) -> bool {
    matches!(
        (module, name),
        ("os", "getenv" | "getenvb")
            | ("posixpath" | "ntpath", "expandvars")
            | ("decouple", "AutoConfig" | "Config")
            | ("dynaconf.base", "LazySettings" | "Settings")
            | ("environs", "Env")
            | ("environ.environ", "Env")
            | ("pydantic.env_settings" | "pydantic.v1.env_settings", "BaseSettings")
    ) || module.starts_with("pydantic_settings.sources") && name.ends_with("EnvSettingsSource")
}

/// The same for a function of a module that is always loaded.
pub fn is_standard_variable_reader(value: &Object<'_>) -> bool {
    let module = stored_text(value, "__module__").filter(|it| matches!(&**it, "os" | "posixpath" | "ntpath"));
    module
        .zip(stored_text(value, "__name__"))
        .is_some_and(|(module, name)| reads_any_variable(&module, &name))
}

/// What a settings class reads when an instance is made.
#[derive(Default)]
pub struct SettingsSources {
    /// In lower case.
    variables: Vec<String>,
    /// What stands between such a name and that of a nested field.
    delimiter: Option<String>,
    /// Files of further variables.
    pub files: Vec<PathBuf>,
    /// The option that names a source which cannot be seen.
    pub unseen: Option<String>,
}

impl SettingsSources {
    /// Whether a field may be filled from this environment variable.
    pub fn has(&self, variable: &str) -> bool {
        let variable = variable.to_lowercase();
        self.variables.iter().filter_map(|name| variable.strip_prefix(name)).any(|rest| {
            rest.is_empty() || self.delimiter.as_ref().is_some_and(|delimiter| rest.starts_with(delimiter))
        })
    }
}

/// Whether it is derived from the `BaseSettings` of pydantic-settings.
pub fn is_settings_class(class: &Bound<'_, PyType>) -> bool {
    settings_base(class.py())
        .is_some_and(|base| class::mro(class).iter().skip(1).any(|other| other.is(&base)))
}

/// The sources of such a class. It is an error if the installed version keeps them elsewhere.
pub fn settings_sources(class: &Bound<'_, PyType>) -> PyResult<SettingsSources> {
    let config = class.getattr("model_config")?.cast_into::<PyDict>()?;
    let option = |name| PyResult::Ok(config.get_item(name)?.filter(|it| it.is_truthy().unwrap_or(true)));
    let text =
        |name| option(name)?.map(|it| PyResult::Ok(it.extract::<String>()?.to_lowercase())).transpose();
    let mut sources = SettingsSources { delimiter: text("env_nested_delimiter")?, ..Default::default() };
    let prefix = text("env_prefix")?.unwrap_or_default();
    let is_prefix_for_aliases = text("env_prefix_target")?.as_deref() == Some("alias");
    for (name, field) in class.getattr("model_fields")?.cast_into::<PyDict>()?.copy()? {
        let name = name.extract::<String>()?.to_lowercase();
        sources.variables.push(if is_prefix_for_aliases { name } else { format!("{prefix}{name}") });
        for alias in aliases(&field.getattr("validation_alias")?)? {
            sources.variables.extend([format!("{prefix}{}", alias.to_lowercase()), alias.to_lowercase()]);
        }
    }
    if let Some(files) = option("env_file")? {
        let os_path = class.py().import("os.path")?;
        let files = files.extract::<Vec<Object<'_>>>().unwrap_or_else(|_| vec![files]);
        let expanded = files.iter().map(|file| os_path.call_method1("expanduser", (file,))?.extract());
        sources.files = expanded.collect::<PyResult<_>>()?;
    }
    for name in ["secrets_dir", "json_file", "toml_file", "yaml_file", "cli_parse_args"] {
        sources.unseen = sources.unseen.or(option(name)?.map(|_| name.to_owned()));
    }
    Ok(sources)
}

/// The names in a string, an `AliasPath` or an `AliasChoices`.
fn aliases(alias: &Object<'_>) -> PyResult<Vec<String>> {
    if alias.is_none() {
        return Ok(Vec::new());
    }
    let choices = alias.getattr_opt("choices")?.map_or_else(|| Ok(vec![alias.clone()]), |it| it.extract())?;
    let first_name = |choice: Object<'_>| match choice.is_instance_of::<PyString>() {
        true => choice.extract(),
        false => choice.getattr("path")?.get_item(0)?.extract(),
    };
    choices.into_iter().map(first_name).collect()
}

/// Whether it is `BaseSettings` itself, from which code may make a class that no walk can see.
pub fn is_settings_base(value: &Object<'_>) -> bool {
    value.is_instance_of::<PyType>() && settings_base(value.py()).is_some_and(|base| base.is(value))
}

fn settings_base(py: Python<'_>) -> Option<Bound<'_, PyType>> {
    module::loaded_class(intern!(py, "pydantic_settings"), intern!(py, "BaseSettings"))
}

/// Whether this keyword argument makes a settings class read other variables than its own.
pub fn renames_variables(keyword: &str) -> bool {
    matches!(keyword, "_env_prefix" | "_env_prefix_target" | "_env_nested_delimiter")
}

/// Whether this keyword argument gives a settings class a further source.
pub fn names_settings_source(keyword: &str) -> bool {
    matches!(keyword, "_env_file" | "_secrets_dir" | "_cli_parse_args")
}
