//! What is particular to the binary that embeds Python. The command itself is tested from Python.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

const PYTHON: &str = env!("LIVESCOPE_PYTHON");

fn livescope(folder: &Path, args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_livescope"));
    // No `PATH`: the binary must not depend on which Python comes first there.
    command.args(args).current_dir(folder).env_clear();
    command
}

/// The exit status, standard output and standard error.
fn outcome(command: &mut Command) -> (i32, String, String) {
    let output = command.output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    (output.status.code().unwrap(), stdout, stderr)
}

fn folder_with(name: &str, files: &[(&str, &str)]) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    for (file, text) in files {
        fs::create_dir_all(folder.join(file).parent().unwrap()).unwrap();
        fs::write(folder.join(file), text).unwrap();
    }
    folder
}

#[test]
fn it_resolves_and_ends_python_in_order() {
    let text =
        "import atexit, math\natexit.register(print, 'bye')\ndef area(r):\n    return math.pi * r * r\n";
    let folder = folder_with("resolves", &[("circle.py", text)]);
    let (status, stdout, stderr) = outcome(&mut livescope(&folder, &["resolve", "circle.py:area"]));
    assert_eq!((status, stderr.as_str()), (0, "bye\n"));
    insta::assert_snapshot!(stdout, @r"
    area  circle.py:3
      line  name     kind    value              defined in
         4  math.pi  global  3.141592653589793  math
      arguments: r
    ");
}

#[test]
fn it_finds_the_packages_of_the_active_environment() {
    let folder =
        folder_with("environment", &[("uses.py", "import installed\ndef f(): return installed.N\n")]);
    let script = "import sysconfig, venv, pathlib; venv.create('env'); \
        pathlib.Path(sysconfig.get_path('purelib', 'venv', {'base': 'env'}), 'installed.py').write_text('N = 41')";
    assert!(Command::new(PYTHON).args(["-c", script]).current_dir(&folder).status().unwrap().success());
    let resolve = |environment: &str| {
        outcome(livescope(&folder, &["resolve", "uses.py"]).env("VIRTUAL_ENV", folder.join(environment)))
    };

    let (status, stdout, _) = resolve("env");
    assert!(status == 0 && stdout.contains(" 41 "), "{stdout}");
    let (status, _, stderr) = resolve("of-another-version");
    assert!(status == 2 && stderr.contains("this program embeds Python 3."), "{stderr}");
}

#[test]
fn a_target_that_imports_the_package_is_handed_to_it() {
    let main = "import os, sys\ndef main():\n    os.write(1, ' '.join(sys.argv).encode())\n    return 1\n";
    let files = [
        ("uses.py", "import livescope._native.command\n"),
        ("livescope/_native/command.py", main),
        ("livescope/__init__.py", ""),
    ];
    let (status, stdout, _) = outcome(&mut livescope(&folder_with("handover", &files), &["deps", "uses.py"]));
    assert_eq!((status, stdout.as_str()), (1, "livescope deps uses.py"));
}
