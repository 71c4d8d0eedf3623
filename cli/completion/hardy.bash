# Completion for bash. The program itself says what may come next.
_hardy() {
    # Bash breaks words at = and :, and replaces only the part after them.
    local words=() glued='' i line
    for ((i = 1; i <= COMP_CWORD; i++)); do
        if [[ ${#words[@]} -gt 0 && (${COMP_WORDS[i]} == [=:] || ($glued && ${COMP_WORDS[i]})) ]]; then
            words[-1]+=${COMP_WORDS[i]}
        else
            words+=("${COMP_WORDS[i]}")
        fi
        [[ ${COMP_WORDS[i]} == [=:] ]] && glued=yes || glued=''
    done
    COMPREPLY=()
    while IFS=$'\t' read -r line _; do
        if [[ $line == :files ]]; then
            compopt -o default
        else
            COMPREPLY+=("${line##*=}")
        fi
    done < <("${1/#\~\//$HOME/}" help --complete "${words[@]}" 2>/dev/null)
}
complete -F _hardy hardy
