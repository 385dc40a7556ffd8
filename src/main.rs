//! The `pqfs` command.

fn main() -> std::process::ExitCode {
    pqfs::run_command_line()
}
