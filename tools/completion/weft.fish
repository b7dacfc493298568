# Completes the weft command in fish.

function __weft_complete
    set -l words (commandline --current-process --tokenize --cut-at-cursor)
    set -l word (commandline --current-token --cut-at-cursor)
    set -l program (string replace -r '^~/' $HOME/ -- $words[1])
    command -q $program; or return
    set -l answer (command $program __complete $words[2..] "$word" 2>/dev/null)
    switch "$answer[1]"
        case words
            string join \n -- $answer[2..]
        case files
            # For a command that it does not know, fish offers paths, also after an =.
            complete --do-complete "__weft_paths $word"
        case 'program *'
            set -l first (math (string replace 'program ' '' $answer[1]) + 1)
            complete --do-complete (string join ' ' -- (string escape -- $words[$first..]) "$word")
    end
end

complete --command weft --no-files --arguments '(__weft_complete)'
