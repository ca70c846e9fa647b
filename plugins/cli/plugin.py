"""Installs the OpenFX plugin.

`acutance doctor`, which checks the installation, is here too.
"""

from pathlib import Path

from cyclopts import App

from acutance.plugins.cli.streams import print_status

app = App("plugin")


@app.command(name="install")
def install_plugin(*, to: Path | None = None, natron: Path | None = None) -> None:
    """Install the OpenFX plugin, and Natron's PyPlug and export command.

    Parameters
    ----------
    to
        The directory for the plugin. By default the first writable one of `$OFX_PLUGIN_PATH` and the system's own.
    natron
        The directory for Natron's scripts. By default ~/.Natron/Acutance, or with `--to`, Natron inside that.
    """
    from acutance.plugins.natron.install import get_default_script_directory, install_scripts
    from acutance.plugins.openfx import bundle

    directory = (to or bundle.choose_default_directory()).absolute()
    print_status(f"installed {bundle.install(directory)}")
    if advice := bundle.get_search_path_advice(directory):
        print_status(advice)
    scripts_directory = natron or (directory / "Natron" if to else get_default_script_directory())
    # Natron 2.6 finds scripts in a bundle, and 2.5 only in its own directories.
    install_scripts(bundle.get_resource_directory(directory) / "PyPlugs")
    install_scripts(scripts_directory)
    print_status(
        f"installed Natron's scripts in {scripts_directory}"
        + ("; for Natron 2.5, add that to NATRON_PLUGIN_PATH" if to or natron else "")
    )


def run_doctor(*, plugins: Path | None = None) -> int:
    """Checks the installation, and prints how to fix any error, and what each host last did.

    Parameters
    ----------
    plugins
        The directory that the plugin was installed to, if hosts do not search it by default.
    """  # noqa: D401
    from acutance.plugins.doctor import run_checks
    from acutance.plugins.openfx.host_log import read_host_logs

    has_errors = False
    for subject, text, remedy, is_absent in run_checks(plugins):
        verdict = "ERROR" if remedy else "ok"
        print_status(f"{'-' if is_absent else verdict:6}{subject}: {text}")
        if remedy:
            print_status(f"      to fix it, {remedy}")
            has_errors = True
    for host_name, log_text in read_host_logs().items():
        print_status(f"host  {host_name}:")
        for line in log_text.splitlines():
            print_status(f"      {line}")
    return 1 if has_errors else 0
