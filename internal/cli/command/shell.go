package command

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// A shell is a program that takes some of its arguments as code.
type shell struct {
	// scripts picks those arguments from the ones after the program's name.
	scripts func(args []argument) []argument
	// advice tells how to pass the named field safely.
	advice func(field string) string
}

func shellNamed(name string) (shell, bool) {
	switch name {
	case "sh", "ash", "bash", "dash", "ksh", "ksh93", "mksh", "rbash", "yash", "zsh":
		return shell{posixScript, posixAdvice}, true
	case "csh", "tcsh", "su", "runuser":
		return shell{options{short: "c", long: "command session-command"}.values, posixAdvice}, true
	case "fish":
		return shell{options{short: "cC", long: "command init-command"}.values, fishAdvice}, true
	case "flock":
		return shell{flockScript, posixAdvice}, true
	case "env":
		return shell{envScript, posixAdvice}, true
	case "cmd":
		return shell{cmdScript, cmdAdvice}, true
	case "powershell":
		return shell{powerShellScript(true), powerShellAdvice}, true
	case "pwsh":
		return shell{powerShellScript(false), powerShellAdvice}, true
	}
	return shell{}, false
}

// checkScripts refuses a placeholder in the script of a shell. It looks for
// shells anywhere on the line, to find them behind any wrapper: docker run,
// kubectl exec and find -exec as well as sudo.
func checkScripts(args []argument) error {
	for i, arg := range args {
		name := programName(arg.source)
		sh, ok := shellNamed(name)
		if !ok {
			continue
		}
		for _, script := range sh.scripts(args[i+1:]) {
			if script.hasPlaceholder() {
				return fmt.Errorf("the placeholder in the %s script %q would run a job's data as code; %s",
					name, script.source, sh.advice(script.fields[0]))
			}
		}
	}
	return nil
}

// checkBatchFile refuses placeholders after a batch file, which Windows runs
// through cmd, arguments and all.
func checkBatchFile(path string, args []argument) error {
	ext := strings.ToLower(filepath.Ext(path))
	isBatchFile := ext == ".bat" || ext == ".cmd"
	if i := slices.IndexFunc(args, argument.hasPlaceholder); i >= 0 && isBatchFile {
		return fmt.Errorf("the placeholder in %q would run a job's data as code, because %s is a batch file; %s",
			args[i].source, path, cmdAdvice(args[i].fields[0]))
	}
	return nil
}

// posixScript finds the first operand, if -c is among the options before it.
// Unlike getopt, a shell takes +x for an option, and always takes the value of
// -o from the next word.
func posixScript(args []argument) []argument {
	inline := false
	for i := 0; i < len(args); i++ {
		word := args[i].source
		switch {
		case word == "--rcfile", word == "--init-file", word == "--emulate":
			i++
		case !strings.HasPrefix(word, "-") && !strings.HasPrefix(word, "+"):
			if inline {
				return args[i : i+1]
			}
			return nil
		case args[i].hasPlaceholder():
			return args[i : i+1] // a script joined to its -c, or a value that could supply one
		case !strings.HasPrefix(word, "--"):
			inline = inline || strings.Contains(word, "c")
			i += strings.Count(strings.ToLower(word), "o") // skip the value of each -o or -O
		}
	}
	return nil
}

// flockScript finds the script of flock FILE -c SCRIPT.
func flockScript(args []argument) []argument {
	command := wrappers["flock"].command(args)
	if len(command) > 1 && (command[0].source == "-c" || command[0].source == "--command") {
		return command[1:2]
	}
	return nil
}

// envScript finds the text that env -S splits into a command line.
func envScript(args []argument) []argument {
	opts, _ := wrappers["env"].options.cut(args)
	return options{short: "S", long: "split-string"}.values(opts)
}

// cmdScript finds the arguments from /c, /k or /r on.
func cmdScript(args []argument) []argument {
	for i, arg := range args {
		word := strings.ToLower(arg.source)
		if !strings.HasPrefix(word, "/") {
			break
		}
		if strings.Contains(word, "/c") || strings.Contains(word, "/k") || strings.Contains(word, "/r") {
			return args[i:]
		}
	}
	return nil
}

// powerShellScript finds the arguments from -Command on, or else those before -File. If neither is given,
// Windows PowerShell implies -Command, and pwsh implies -File.
func powerShellScript(impliesCommand bool) func([]argument) []argument {
	return func(args []argument) []argument {
		for i, arg := range args {
			switch {
			case abbreviates(arg, "file"):
				return args[:i]
			case abbreviates(arg, "command"), abbreviates(arg, "encodedcommand"), abbreviates(arg, "ec"):
				return args[i:]
			}
		}
		if impliesCommand {
			return args
		}
		return nil
	}
}

// abbreviates reports whether arg is a PowerShell parameter, however shortened.
func abbreviates(arg argument, parameter string) bool {
	name := strings.TrimLeft(arg.source, "-/")
	return name != "" && name != arg.source && strings.HasPrefix(parameter, strings.ToLower(name))
}

func posixExample(field string) string {
	return fmt.Sprintf(`sh -c 'echo "$1"' sh '%s'`, spell(field))
}

func posixAdvice(field string) string {
	return `pass it after the script and use it as "$1": ` + posixExample(field)
}

func fishAdvice(field string) string {
	return fmt.Sprintf(`pass it after the script and use it as $argv[1], fish's "$1": `+
		`fish -c 'echo $argv[1]' -- '%s'`, spell(field))
}

func cmdAdvice(field string) string {
	return fmt.Sprintf(`cmd has no safe "$1", so run the program itself: program.exe "%s"`, spell(field))
}

func powerShellAdvice(field string) string {
	return fmt.Sprintf(`pass it to a script file and use it as $args[0], PowerShell's "$1": `+
		`powershell -File script.ps1 "%s"`, spell(field))
}
