#!lua
-- Changes records and adds jobs. A full Redis refuses this script before it begins.

--#include swap
