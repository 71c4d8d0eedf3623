# The program itself says what may come next.
function __hardy_complete
    set -l words (commandline -opc)
    set -l typed (commandline -ct)
    for line in ($words[1] help --complete $words[2..] "$typed" 2>/dev/null)
        if test $line = :files
            set -l key (string match -r '^.*=' -- "$typed")
            for path in (__fish_complete_path (string replace -r '^.*=' '' -- "$typed"))
                printf '%s%s\n' "$key" $path
            end
        else
            printf '%s\n' $line
        end
    end
end
complete -c hardy -f -a '(__hardy_complete)'
