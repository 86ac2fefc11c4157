// The end of a scatter that replaces: each element takes the update that owns it, if one does.

KERNEL(replace) {
    const int index = get_global_id(0);
    if (index >= count) return;
    const int owner = owners[index];
    move_word(output, index, owner < 0 ? input : updates, owner < 0 ? index : owner, width);
}
