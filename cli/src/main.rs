fn main() -> std::process::ExitCode {
    tickprof_cli::main()
}
