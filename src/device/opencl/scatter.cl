/* SPDX-License-Identifier: MIT */
/* Copies the scraps of a table (struct ps_scrap), one for each column of work-groups. */

struct scrap {
	ulong to, from, to_stride, from_stride;
	uint length, rows;
};

kernel void pinstage_scatter(global uchar *to, global const uchar *from, global const uchar *table,
			     ulong table_offset)
{
	struct scrap scrap = ((global const struct scrap *)(table + table_offset))[get_group_id(0)];
	uint per_row = (scrap.length + 15) / 16;
	uint first = get_group_id(1) * get_local_size(0) + get_local_id(0);
	uint step = get_num_groups(1) * get_local_size(0);

	for (uint chunk = first; chunk < per_row * scrap.rows; chunk += step) {
		uint row = chunk / per_row, column = chunk % per_row * 16;
		uint bytes = min(scrap.length - column, 16u);
		global uchar *out = to + scrap.to + row * scrap.to_stride + column;
		global const uchar *in = from + scrap.from + row * scrap.from_stride + column;

		if (bytes == 16 && ((uintptr_t)out | (uintptr_t)in) % 16 == 0)
			*(global uint4 *)out = *(global const uint4 *)in;
		else
			for (uint i = 0; i < bytes; i++)
				out[i] = in[i];
	}
}
